// The two loops over a contiguous line: one that sums, and one that writes.
//
// A summing pass has an Input, and an `add` that adds one block to its two sums. A writing pass is
// the `write` that is overloaded for its pipeline.
#ifndef NORMKIT_ROWS_LOOPS
#define NORMKIT_ROWS_LOOPS
#include "normkit/detail/ops/sink.hpp"
#include "normkit/detail/simd/reduce.hpp"
#include "normkit/detail/stats/stats.hpp"

NORMKIT_BEGIN_DETAIL
// What a pipeline computes. One that is Strided expects the tile kernels to be its usual ones.
template <class RealType, bool Centred, bool Strided> struct Norm {
  using Real = RealType;
  static constexpr bool centred = Centred;
  static constexpr bool strided = Strided;
};

// `pipeline` also points to what a summing pass reads, which is its first part.
template <class S> using Kernel = void (*)(const void* pipeline, const Tile&, S& stats);

// Element j of a chunk goes to lane j % sum_lanes, on every backend and in every layout.
template <class Real, bool Centred>
inline constexpr int sum_lanes = (Centred ? 1 : 2) * tuning::sum_bytes / int{sizeof(Real)};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/loops.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// The first Count coefficients of the one group that a line belongs to.
template <class Real, int Count> struct OneGroup {
  Vector<Real> of[std::size_t{Count}];

  template <class S> NORMKIT_INLINE void take(const S& stats, Index k) {
    NORMKIT_UNROLL
    for (int which = 0; which < Count; ++which) {
      of[which] = Vector<Real>::broadcast(stats.of[which][k]);
    }
  }
  NORMKIT_INLINE Block<Real> operator()(int which, Index) const { return {of[which], of[which]}; }
};

// The coefficients of a tile whose lanes are groups.
template <class Real> struct GroupsInLanes {
  const Stats<Real>& stats;

  NORMKIT_INLINE Block<Real> operator()(int which, Index i) const {
    return Block<Real>::load(stats.of[which] + i);
  }
};

// The elements of a block that starts `left` before the end.
template <class Real> NORMKIT_INLINE int lanes_in(Index left) {
  return static_cast<int>(lesser<Index>(left, Block<Real>::lanes));
}

template <class Real> struct Sums { Vector<Real> products, values; };

// The lanes in which one chunk is summed.
template <class Terms, Mode M> struct ChunkSum {
  using Real = typename Terms::Real;
  using Input = typename Terms::Input;
  using B = Block<Real>;
  static constexpr bool split = may_split<Input>;
  static constexpr Index step = sum_lanes<Real, Terms::centred>;
  static constexpr Index chunk = tuning::sum_depth * step;
  static constexpr int blocks = step / B::lanes;

  B products[std::size_t{blocks}], values[std::size_t{blocks}];

  NORMKIT_INLINE void clear() {
    NORMKIT_UNROLL
    for (int k = 0; k < blocks; ++k) products[k] = values[k] = B::broadcast(0);
  }
  template <class Group>
  NORMKIT_INLINE void add_step(const Input& input, const Group& group, Index line, Index i) {
    NORMKIT_UNROLL
    for (int k = 0; k < blocks; ++k) {
      Terms::add(input, group, At<Real, M, split, Whole>{line, i + Index{k} * B::lanes, {}},
                 products[k], values[k]);
    }
  }
  // Adds what is left after the steps, and folds the lanes into a vector. The tree is the same for
  // any rotation of the lanes, so the last blocks can all take the first place in turn.
  template <class Group> NORMKIT_INLINE Sums<Real> finish(const Input& input, const Group& group,
                                                          Index line, Index i, Index end) {
    NORMKIT_ROLLED
    for (; NORMKIT_UNLIKELY(i < end); i = opaque(i + B::lanes)) {
      B product = products[0], value = values[0];
      Terms::add(input, group, At<Real, M, split, int>{line, i, lanes_in<Real>(end - i)}, product,
                 value);
      NORMKIT_UNROLL
      for (int k = 1; k < blocks; ++k) products[k - 1] = products[k], values[k - 1] = values[k];
      products[blocks - 1] = product, values[blocks - 1] = value;
    }
    return {fold_blocks(products), fold_blocks(values)};
  }
  template <int Half = blocks / 2> static NORMKIT_INLINE Vector<Real> fold_blocks(B* sums) {
    if constexpr (Half == 0) {
      B last = sums->template in_order<split>();
      return last.low + last.high;
    } else {
      NORMKIT_UNROLL
      for (int k = 0; k < Half; ++k) sums[k] = sums[k] + sums[k + Half];
      return fold_blocks<Half / 2>(sums);
    }
  }

  // All of the chunk that starts at element i.
  template <class Group> static NORMKIT_INLINE Sums<Real> of(const Input& input, const Group& group,
                                                             Index line, Index i, Index width) {
    const Index end = lesser(i + chunk, width);
    ChunkSum sum;
    sum.clear();
    for (const Index last = end - step; is_tuned && i <= last; i += step)
      sum.add_step(input, group, line, i);
    return sum.finish(input, group, line, i, end);
  }
};

// Kahan's method.
template <class V> NORMKIT_INLINE void carry(const V& sum, V& total, V& error) {
  V corrected = sum - error;
  V after = total + corrected;
  error = (after - total) - corrected;
  total = after;
}

// Adds a chunk to totals that are the same in every lane.
template <bool Centred, class Real>
NORMKIT_INLINE void carry_chunk(const Sums<Real>& chunk, Sums<Real>& total, Sums<Real>& error) {
  carry(reduce<Reduction::sum>(chunk.products), total.products, error.products);
  if constexpr (Centred) carry(reduce<Reduction::sum>(chunk.values), total.values, error.values);
}

// In a long line, a short first block brings the stores to the start of a register.
template <class P> NORMKIT_INLINE Index head_of(const P& p, Index line, Index width) {
  if constexpr (!is_none<Bare<decltype(p.main_output())>>) {
    const auto* const start = p.main_output().at(line, 0);
    const auto bytes = (0 - address_of(start)) % sizeof(Vector<typename P::Real>);
    if (width >= tuning::aligned_store_width) return static_cast<Index>(bytes / sizeof *start);
  }
  return 0;
}

// With `ahead`, the operands that many elements further on are requested.
template <Mode M, bool Split, class P, class Group>
NORMKIT_INLINE void write_line(P& p, const Group& group, Index width, Index ahead) {
  using Real = typename P::Real;
  constexpr Index lanes = Block<Real>::lanes;
  if constexpr (!is_tuned) {
    for (Index i = 0; i < width; i += lanes)
      write(p, group, At<Real, M, Split, int>{0, i, lanes_in<Real>(width - i)});
  } else {
    Index part = head_of(p, 0, width);
    for (Index i = 0;;) {
      if (NORMKIT_UNLIKELY(part > 0))
        write(p, group, At<Real, M, Split, int>{0, i, static_cast<int>(part)});
      i += part;
      for (const Index end = width - lanes; i <= end; i += lanes) {
        Prefetch request{{}, i + ahead, lanes};
        if (M != Mode::plain && ahead != 0) p.visit(request);
        write(p, group, At<Real, M, Split, Whole, M != Mode::plain>{0, i, {}});
      }
      part = width - i;
      if (NORMKIT_LIKELY(part == 0)) return;
    }
  }
}

// The local copy of the pipeline stays in registers, since no store can change it.
template <Mode M, bool Across, class P, class S>
NORMKIT_NOINLINE void write_tile(const void* pipeline, const Tile& tile, S& stats) {
  using Real = typename P::Real;
  P p = *static_cast<const P*>(pipeline);
  Advance advance{{}, tile.first_line};
  if constexpr (M == Mode::rows) p.visit(advance);
  const Index lines = tile.lines, lanes = tile.lanes, ahead = tile.ahead;
  if constexpr (P::buffered) {
    alignas(tuning::cache_line) float buffer[tuning::stash_elements];
    const Index pitch = round_up(lanes, most_lanes);
    const auto to_buffer = p.writing_to(buffer, pitch);
    Tile from_here = tile;
    from_here.first_line = 0;
    write_tile<M, Across, Bare<decltype(to_buffer)>>(&to_buffer, from_here, stats);
    drain(p.sink, Backend<float>{}, buffer, pitch, tile);
  } else {
    for (Index line = 0; line < lines; ++line, next_line(p)) {
      if constexpr (Across) {
        write_line<M, false>(p, GroupsInLanes<Real>{stats}, lanes, ahead);
      } else {
        OneGroup<Real, int{std::extent_v<decltype(stats.of)>}> group;
        group.take(stats, M == Mode::rows ? line : tile.first_stat + line * tile.stat_step);
        write_line<M, may_split<P> && !P::backward>(p, group, lanes, ahead);
      }
    }
  }
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
