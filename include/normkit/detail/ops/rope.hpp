// The step of nk::rope: each pair (a, b) becomes (a cos - b sin, b cos + a sin).
#ifndef NORMKIT_OPS_ROPE
#define NORMKIT_OPS_ROPE
#include "normkit/detail/ops/step.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real, class Cos, class Sin> struct Rope : StepOp {
  static constexpr bool needs_line = true;

  Cos cos;
  Sin sin;
  bool interleaved;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor, Pass pass = Pass::write) {
    visitor(cos, "cos", pass);
    visitor(sin, "sin", pass);
  }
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
    const Index most = lesser(geometry.width, stash_elements<Real>) / 2;
    if (table.rank == x.rank && repeats_over(table.extent, x.extent, x.rank - 1) &&
        last_extent(table) <= most)
      return;
    fail(geometry.who,
         "%s has shape %s, but x %s needs its own extent or 1 on every axis but the last, and at "
         "most %" PRId64 " there",
         name, shape_text(table).chars, shape_text(x).chars, most);
  }
};

template <class Real, class Cos, class Sin>
NORMKIT_INLINE auto step_of(const RopeStep<Cos, Sin>& given) {
  auto cos = detail::input<Real, Shape::table>(given.cos);
  auto sin = detail::input<Real, Shape::table>(given.sin);
  return Rope<Real, decltype(cos), decltype(sin)>{{}, cos, sin, given.is_interleaved};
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
template <class Real, class Table, class Count>
NORMKIT_HOT Block<Real> entries(const Table& table, Index stride, Index i, Count count) {
  std::remove_const_t<typename Table::Element> room[std::size_t{Block<Real>::lanes}];
  const auto* from = table.line() + i * stride;
  if (NORMKIT_UNLIKELY(stride != 1))
    from = gathered(from, stride, Block<Real>::in_use(count), room);
  return Block<Real>::load(from, count);
}

template <class V> NORMKIT_HOT void turn(V& a, V& b, const V& cos, const V& sin) {
  V first = a * cos - b * sin;
  b = b * cos + a * sin;
  a = first;
}

// The pairs from i on.
template <class Op, class Real, Mode M, class Next, class Count>
NORMKIT_HOT void turn_pairs(const Op& rope, const Index (&strides)[2], Index pairs,
                            const Line<Real, M>& line, const Next& next, Index i, Count count) {
  using B = Block<Real>;
  B cos = entries<Real>(rope.cos, strides[0], i, count),
    sin = entries<Real>(rope.sin, strides[1], i, count);
  if (!rope.interleaved) {
    B a = B::load(line.values + i, count), b = B::load(line.values + pairs + i, count);
    turn(a, b, cos, sin);
    line.emit(next, a, i, count);
    return line.emit(next, b, pairs + i, count);
  }
  NORMKIT_ROLLED
  for (int left = 2 * B::in_use(count), at = 0; left > 0; left -= B::lanes, at += B::lanes) {
    Count part = count;
    if constexpr (std::is_same_v<Count, int>) part = lesser(left, B::lanes);
    B both = B::load(line.values + 2 * i + at, part).split();
    turn(both.low, both.high, cos.low, sin.low);
    line.emit(next, both.template in_order<true>(), 2 * i + at, part);
    cos.low = cos.high, sin.low = sin.high;
  }
}

template <class Real, class Cos, class Sin, class Next, Mode M>
NORMKIT_HOT void run_line(const Rope<Real, Cos, Sin>& rope, const Line<Real, M>& line,
                          const Next& next) {
  const int last = rope.cos.layout->rank - 1;
  const Index strides[] = {rope.cos.layout->stride[last], rope.sin.layout->stride[last]};
  const Index pairs = line.first == 0 ? rope.cos.layout->extent[last] : 0;
  Index i = 0;
  for (; i + Block<Real>::lanes <= pairs; i += Block<Real>::lanes)
    turn_pairs(rope, strides, pairs, line, next, i, Whole{});
  if (i < pairs) turn_pairs(rope, strides, pairs, line, next, i, static_cast<int>(pairs - i));
  line.pass_on(2 * pairs, next);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
