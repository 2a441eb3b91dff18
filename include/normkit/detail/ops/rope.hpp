// The step of nk::rope: each pair (a, b) becomes (a cos - b sin, b cos + a sin).
#ifndef NORMKIT_OPS_ROPE
#define NORMKIT_OPS_ROPE
#include "normkit/detail/ops/step.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real, class Cos, class Sin> struct Rope : StepOp {
  static constexpr bool needs_line = true, pulls = true;

  Cos cos;
  Sin sin;
  Index pairs, cos_stride, sin_stride;
  bool interleaved;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor, Pass pass = Pass::write) {
    visitor(cos, "cos", pass);
    visitor(sin, "sin", pass);
  }
  NORMKIT_INLINE Index cut() const { return interleaved ? 2 * pairs : pairs; }
  NORMKIT_INLINE void check(const Geometry& geometry) const {
    check_last_axis(geometry, "rope");
    check_table(geometry, "cos", *cos.layout);
    check_table(geometry, "sin", *sin.layout);
    if (last_extent(*cos.layout) != last_extent(*sin.layout))
      fail(geometry.who, "sin has shape %s, but needs the last extent of cos %s",
           shape_text(*sin.layout).chars, shape_text(*cos.layout).chars);
  }
  // All pairs of a row lie in the buffer together.
  static NORMKIT_INLINE void check_table(const Geometry& geometry, const char* name,
                                         const Layout& table) {
    const Layout& x = *geometry.x;
    const Index most = lesser(geometry.width, tile_buffer_elements<Real>) / 2;
    if (table.rank == x.rank && repeats_over(table.extent, x.extent, x.rank - 1) &&
        last_extent(table) <= most)
      return;
    fail(geometry.who,
         "%s has shape %s, but x %s needs its own extent or 1 on every axis but the last, and at "
         "most %" PRId64 " there",
         name, shape_text(table).chars, shape_text(x).chars, most);
  }
};

// Its Real is no tensor's type, and must not keep a pipeline in bfloat16 from splitting its blocks.
template <class Real, class Cos, class Sin, class To> struct Retype<Rope<Real, Cos, Sin>, To> {
  using Type = Rope<Real, Cos, Sin>;
};

template <class Real, class Cos, class Sin>
NORMKIT_INLINE Rope<Real, Cos, Sin> rope_of(const Cos& cos, const Sin& sin, bool interleaved) {
  const Layout &cosines = *cos.layout, &sines = *sin.layout;
  return {blank,
          cos,
          sin,
          last_extent(cosines),
          cosines.stride[cosines.rank - 1],
          sines.stride[sines.rank - 1],
          interleaved};
}

template <class Real, class Cos, class Sin>
NORMKIT_INLINE auto step_of(const RopeStep<Cos, Sin>& given) {
  return rope_of<Real>(detail::input<Real, Shape::table>(given.cos),
                       detail::input<Real, Shape::table>(given.sin), given.is_interleaved);
}

// The entries of a table whose last axis is not contiguous.
template <class T>
NORMKIT_NOINLINE const T* gathered(const T* from, Index stride, int count, T* to) noexcept {
  for (int k = 0; k < count; ++k) std::memcpy(to + k, from + k * stride, sizeof(T));
  return to;
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/rope.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Real, bool Split, class Table, class Count>
NORMKIT_HOT Block<Real> entries(const Table& table, Index stride, Index i, Count count) {
  std::remove_const_t<typename Table::Element> room[std::size_t{Block<Real>::lanes}];
  const auto* from = table.line() + i * stride;
  if (NORMKIT_UNLIKELY(stride != 1))
    from = gathered(from, stride, Block<Real>::in_use(count), room);
  return Block<Real>::template load<Split>(from, count);
}

template <class Real, bool Split, class Count>
NORMKIT_NOINLINE Block<Real> entries(const Tensor<const AnyFloat, Shape::table>& table,
                                     Index stride, Index i, Count count) noexcept {
  const Operand& any = table;
  if (any.storage == Storage::wide)
    return entries<Real, false>(Tensor<const float, Shape::table>{any}, stride, i, count);
  if (any.storage == Storage::float16)
    return entries<Real, false>(Tensor<const float16, Shape::table>{any}, stride, i, count);
  return entries<Real, false>(Tensor<const bfloat16, Shape::table>{any}, stride, i, count);
}

// A NaN from a table of another type could have a payload that a split block cannot store.
using SplitTable = Tensor<const bfloat16, Shape::table>;
template <class Op, class Values> inline constexpr bool splits =
    may_split<Values>&& std::is_same_v<Op, Rope<float, SplitTable, SplitTable>>;

template <class V> NORMKIT_HOT void turn(V& a, V& b, const V& cos, const V& sin) {
  V first = a * cos - b * sin;
  b = b * cos + a * sin;
  a = first;
}

// Rows have contiguous tables.
template <Mode M> NORMKIT_HOT Index stride_in(Index stride) { return M == Mode::any ? stride : 1; }

// Some pairs whose elements are far apart, from the i-th on.
template <class Real, Mode M, bool Split, class Count> struct FarPairs {
  using Place = At<Real, M, Split, Count>;

  Block<Real> a, b;

  template <class Values>
  NORMKIT_HOT void pull_from(const Values& values, Index pairs, Index i, Count count) {
    a = pull(values, Place{i, count}), b = pull(values, Place{pairs + i, count});
  }
  template <class Op, class Next>
  NORMKIT_HOT void turn_into(const Next& next, const Op& rope, Index i, Count count) {
    turn(a, b,
         entries<Real, Split>(rope.cos, stride_in<M>(rope.cos_stride), i, count).in_registers(),
         entries<Real, Split>(rope.sin, stride_in<M>(rope.sin_stride), i, count).in_registers());
    put(next, a, Place{i, count, Streaming::try_widest});
    put(next, b, Place{rope.pairs + i, count, Streaming::try_widest});
  }
};

// The entries for the pairs in a block of `count` elements.
template <class Real, class Table, class Count>
NORMKIT_HOT Vector<Real> entries_of_pairs(const Table& table, Index stride, Index i, Count count) {
  if constexpr (std::is_same_v<Count, Whole> && !is_any<typename Table::Element>) {
    if (NORMKIT_LIKELY(stride == 1)) return Vector<Real>::load(table.line() + i);
  }
  return entries<Real, false>(table, stride, i, Block<Real>::in_use(count) / 2).low;
}

// The block of neighbouring pairs from element i on. One that is loaded split has them apart.
template <class Real, Mode M, class Op, class Values, class Next, class Count>
NORMKIT_HOT void turn_neighbours(const Op& rope, const Values& values, const Next& next, Index i,
                                 Count count) {
  constexpr bool split = splits<Op, Values>;
  const At<Real, M, split, Count> at{i, count, Streaming::try_widest};
  Block<Real> both = pull(values, at).template split<!split>();
  turn(both.low, both.high,
       entries_of_pairs<Real>(rope.cos, stride_in<M>(rope.cos_stride), i >> 1, count),
       entries_of_pairs<Real>(rope.sin, stride_in<M>(rope.sin_stride), i >> 1, count));
  put(next, both.template in_order<!split>(), at);
}

template <class Real, class Cos, class Sin, Mode M, class Values, class Count, class Next>
NORMKIT_HOT void run_line(const Rope<Real, Cos, Sin>& rope,
                          const Line<Real, M, Values, Count>& line, const Next& next) {
  constexpr Index lanes = Block<Real>::lanes;
  const Index pairs = line.first == 0 ? rope.pairs : 0;
  Index i = 0;
  if (rope.interleaved) {
    for (; is_tuned && i + lanes <= 2 * pairs; i += lanes)
      turn_neighbours<Real, M>(rope, line.values, next, i, Whole{});
    for (; line.has_parts && i < 2 * pairs; i = is_tuned ? 2 * pairs : i + lanes)
      turn_neighbours<Real, M>(rope, line.values, next, opaque(i), lanes_in<Real>(2 * pairs - i));
  } else {
    constexpr bool split = splits<Rope<Real, Cos, Sin>, Values>;
    // In place, masked loads would wait for the stores of the whole blocks that they reach over.
    constexpr bool pulls_early = has_wide_registers && !std::is_pointer_v<Values>;
    const Index whole = is_tuned ? pairs & -lanes : 0;
    FarPairs<Real, M, split, int> rest{};
    if (line.has_parts && pulls_early && NORMKIT_UNLIKELY(whole < pairs))
      rest.pull_from(line.values, pairs, opaque(whole), int(pairs - whole));
    for (; i < whole; i += lanes) {
      FarPairs<Real, M, split, Whole> some;
      some.pull_from(line.values, pairs, i, {}), some.turn_into(next, rope, i, {});
    }
    for (; line.has_parts && NORMKIT_UNLIKELY(i < pairs); i = is_tuned ? pairs : i + lanes) {
      if (!pulls_early) rest.pull_from(line.values, pairs, opaque(i), lanes_in<Real>(pairs - i));
      rest.turn_into(next, rope, opaque(i), lanes_in<Real>(pairs - i));
    }
  }
  if (NORMKIT_UNLIKELY(2 * pairs < line.count)) pass_on(line, opaque(2 * pairs), next);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
