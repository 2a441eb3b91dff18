// The loop that sums a contiguous line, and what those that write one share.
//
// A summing pass has an Input, and an `add` that adds one block to its two sums. A writing pass is
// the `write` that is overloaded for its pipeline.
#ifndef NORMKIT_ROWS_LOOPS
#define NORMKIT_ROWS_LOOPS
#include "normkit/detail/ops/sink.hpp"
#include "normkit/detail/simd/reduce.hpp"

NORMKIT_BEGIN_DETAIL
// What a functor normalizes. All but the first expect the tile kernels to be their usual ones.
enum class Over { last_axis, other_axes, channels };

// What a pipeline computes.
template <class RealType, bool Centred, Over Axes> struct Norm {
  using Real = RealType;
  static constexpr bool centred = Centred;
  static constexpr bool strided = Axes != Over::last_axis, has_channels = Axes == Over::channels;
  static constexpr bool has_any_floats = false;
  static constexpr bool only_batches = false;  // its row kernel takes all rows as narrow ones
};

// The pipeline whose kernels do another's writing, and the sums of its tiles where their order
// allows.
template <class P> struct WrittenAs { using Type = P; };

// Element j of a chunk goes to lane j % sum_lanes, on every backend and in every layout.
template <class Real> constexpr int sum_lanes(bool centred, Pass pass) {
  return (!centred && pass == Pass::measure ? 2 : 1) * tuning::sum_bytes / int{sizeof(Real)};
}
template <class Real> constexpr Index chunk_of(bool centred, Pass pass) {
  return Index{tuning::sum_depth} * sum_lanes<Real>(centred, pass);
}

// The rows that a row kernel takes. Wider ones go in tiles, unless they suit its pieces.
struct RowWidths {
  Index widest = max_offset;
  bool has_pieces = false;

  NORMKIT_INLINE bool can_cut(Index width) const {
    return has_pieces && width % sum_lanes<float>(false, Pass::measure) == 0;
  }
  NORMKIT_INLINE bool include(Index width) const { return width <= widest || can_cut(width); }
};

// The elements before an output reaches the start of a register. One that streams goes on to that
// of a cache line, if its blocks of so many lanes are as long.
template <class Real>
NORMKIT_HOT Index head_at(std::uintptr_t start, Index bytes, Index lanes, bool streams) {
  const Index boundary =
      streams ? lesser(tuning::cache_line, lanes * bytes) : lanes / 2 * Index{sizeof(Real)};
  return static_cast<Index>(((0 - start) & std::size_t(boundary - 1)) / std::size_t(bytes));
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/loops.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// The first Count coefficients of the one group that a line belongs to.
template <class Real, int Count = coefficient::ordinary> struct OneGroup {
  Vector<Real> of[std::size_t{Count}];

  NORMKIT_HOT explicit OneGroup(const Real* coefficients, Index step = 1) {
    NORMKIT_UNROLL
    for (int k = 0; k < Count; ++k) of[k] = Vector<Real>::broadcast(coefficients[k * step]);
  }
  NORMKIT_HOT Block<Real> operator()(int which, Index) const { return {of[which], of[which]}; }
};

template <class P, class Count = Whole> using InRow =
    At<typename P::Real, Mode::rows, may_split<P>, Count>;

// So many whole blocks of a row, from element i on.
template <Index Elements, class P, class Group>
NORMKIT_HOT void write_blocks(const P& p, const Group& group, Index i,
                              Streaming streaming = Streaming::never) {
  NORMKIT_UNROLL
  for (Index k = 0; k < Elements; k += Block<typename P::Real>::lanes)
    write(p, group, InRow<P>{i + k, {}, streaming});
}

// Whether a loop over narrow rows, whose last block is a Count, has a twin for Few. That pays where
// blocks are longest, on widths such as 13, 48 and 80.
template <class Op, class Count> inline constexpr bool has_twin_for_few =
    has_wide_registers&& std::is_same_v<Count, int>&& std::is_same_v<Retyped<Op, float>, Op>;

template <class Real> NORMKIT_HOT bool ends_in_few(Index width) {
  return ((width - 1) & Vector<Real>::lanes) == 0;
}

template <class B, std::size_t Count> NORMKIT_HOT void rotate(B (&blocks)[Count]) {
  B first = blocks[0];
  NORMKIT_UNROLL
  for (std::size_t k = 1; k < Count; ++k)  // clang would move whole blocks in memory
    blocks[k - 1] = {blocks[k].low, blocks[k].high};
  blocks[Count - 1] = first;
}

// After a loop that sums into them. g++ would otherwise leave some in memory, in that loop too.
template <class B, std::size_t Count> NORMKIT_HOT void stay_in_registers(B (&blocks)[Count]) {
  NORMKIT_UNROLL
  for (B& block : blocks) block = block.in_registers();
}

// The upper levels of the tree in reduce.hpp.
template <bool Split, int Blocks, class Real>
NORMKIT_HOT Vector<Real> fold_blocks(Block<Real>* sums) {
  if constexpr (Blocks == 1) {
    Block<Real> last = sums->template in_order<Split>();
    return last.low + last.high;
  } else {
    NORMKIT_UNROLL
    for (int k = 0; k < Blocks / 2; ++k) sums[k] = sums[k] + sums[k + Blocks / 2];
    return fold_blocks<Split, Blocks / 2>(sums);
  }
}

// The lanes in which one chunk is summed.
template <class Terms, Mode M> struct ChunkSum {
  using Real = typename Terms::Real;
  using Input = typename Terms::Input;
  using B = Block<Real>;
  static constexpr bool split = may_split<Input>;
  static constexpr Index step = sum_lanes<Real>(Terms::centred, Terms::pass);
  static constexpr Index chunk = chunk_of<Real>(Terms::centred, Terms::pass);
  static constexpr int blocks = step / B::lanes;

  B products[std::size_t{blocks}], values[std::size_t{blocks}];

  NORMKIT_HOT ChunkSum() {
    if constexpr (!is_tuned) clear(*this);  // they lie in memory
    NORMKIT_UNROLL
    for (int k = 0; is_tuned && k < blocks; ++k) {
      products[k] = B::broadcast(0);
      if constexpr (Terms::centred) values[k] = products[k];
    }
  }
  template <class Group> NORMKIT_HOT void add_step(const Input& input, const Group& group, Index i,
                                                   Streaming streaming = Streaming::never) {
    NORMKIT_UNROLL
    for (int k = 0; k < blocks; ++k) {
      Terms::add(input, group, At<Real, M, split>{i + Index{k} * B::lanes, {}, streaming},
                 products[k], values[k]);
    }
  }
  // What is left after the steps. The tree is the same for any rotation of the lanes, so these
  // blocks can all take the first place in turn, unless the lanes do not fit registers anyway.
  template <class Group>
  NORMKIT_HOT void add_rest(const Input& input, const Group& group, Index i, Index end) {
    NORMKIT_ROLLED
    for (; NORMKIT_UNLIKELY(i < end); i = opaque(i + B::lanes)) {
      const Index place = is_tuned ? 0 : i / B::lanes & (blocks - 1);
      Terms::add(input, group, At<Real, M, split, int>{i, lanes_in<Real>(end - i)}, products[place],
                 values[place]);
      if constexpr (is_tuned) rotate(products);
      if constexpr (is_tuned && Terms::centred) rotate(values);
    }
  }
  // A chunk, or the start of one.
  template <class Group>
  NORMKIT_HOT void add_all(const Input& input, const Group& group, Index i, Index end) {
    const Index steps_end = is_tuned ? end & -step : i;
    for (; i < steps_end; i += step) add_step(input, group, i);
    add_rest(input, group, steps_end, end);
  }
  NORMKIT_HOT Sums<Real> total() {
    Vector<Real> first = fold_blocks<split, blocks>(products), second = first;
    if constexpr (Terms::centred) second = fold_blocks<split, blocks>(values);
    return sum_lanes_of<Terms::centred>(first, second);
  }
  // All of the k-th of some narrow lines, which leave the last levels of the tree to a Reducer for
  // each term. Much of one would be its rest, so this rotates the lanes beforehand: the first
  // blocks take the last places, and only a partial one is left after the steps.
  template <class Count = int, class Group, class Lanes>
  NORMKIT_HOT void add_narrow(const Input& input, const Group& group, Index width, Lanes* lanes,
                              Index k) {
    const Index before = width & (step - B::lanes), end = width & -B::lanes;
    NORMKIT_UNROLL
    for (int place = blocks - 1; place > 0; --place) {
      const Index i = before - Index{blocks - place} * B::lanes;
      if (NORMKIT_LIKELY(i < 0)) break;
      Terms::add(input, group, At<Real, M, split>{i, {}}, products[place], values[place]);
    }
    for (Index i = before; i < end; i += step) add_step(input, group, i);
    if (std::is_same_v<Count, Few> || NORMKIT_UNLIKELY(end < width))
      Terms::add(input, group, At<Real, M, split, Count>{end, Count{int(width - end)}}, products[0],
                 values[0]);
    lanes[term::products].set(k, fold_blocks<split, blocks>(products));
    if constexpr (Terms::centred) lanes[term::values].set(k, fold_blocks<split, blocks>(values));
  }
};

// Kahan's method.
template <class V> NORMKIT_HOT void carry(const V& sum, V& total, V& error) {
  V corrected = sum - error;
  V after = total + corrected;
  error = (after - total) - corrected;
  total = after;
}

// The sums of a line, over its chunks.
template <class Real> struct LineSums {
  Sums<Real> total, error;

  NORMKIT_HOT void add(const Sums<Real>& chunk, bool is_first) {
    if (NORMKIT_LIKELY(is_first)) {
      total.products = chunk.products, total.values = chunk.values;
      error.products = error.values = Lane<Real>::broadcast(0);
    } else {
      carry(chunk.products, total.products, error.products);
      carry(chunk.values, total.values, error.values);
    }
  }
};

// Sets `sums`, or with `continues` adds to them. Steps may be known to be Whole, as are those of
// one token, which gives its `affine` to be requested.
template <class Terms, Mode M, class Steps = int, class Group, class Real, class Affine = Absent>
NORMKIT_HOT void sum_line(const typename Terms::Input& input, const Group& group, Index width,
                          LineSums<Real>& sums, bool continues = false, Affine affine = {}) {
  using Sum = ChunkSum<Terms, M>;
  Index i = 0;
  do {
    const Index end = lesser(i + Sum::chunk, width);
    Sum sum;
    if constexpr (std::is_same_v<Steps, Whole>) {
      do {
        if constexpr (!is_none<Affine>) {
          PrefetchParameters requests{{}, i * tuning::requested_bytes_per_element};
          affine.visit(requests);
        }
        sum.add_step(input, group, i);
      } while ((i += Sum::step) < end);
    } else {
      sum.add_all(input, group, i, end);
    }
    sums.add(sum.total(), !continues && end <= Sum::chunk);
    i = end;
  } while (i < width);
}

template <class P> NORMKIT_HOT Index head_of(const P& p) {
  if constexpr (!is_none<Bare<decltype(p.main_output())>>) {
    const auto& output = p.main_output();
    return head_at<typename P::Real>(address_of(output.data), sizeof *output.line(),
                                     Block<typename P::Real>::lanes, output.streams());
  }
  return 0;
}

template <class P> NORMKIT_HOT Index aligning_head(const P& p, Index width) {
  if constexpr (!is_none<Bare<decltype(p.main_output())>>) {
    const auto& output = p.main_output();
    if (is_worth_aligning(output, width)) return head_of(p);
  }
  return 0;
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
