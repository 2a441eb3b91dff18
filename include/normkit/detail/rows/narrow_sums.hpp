// Measures narrow rows, whose time would otherwise go into the way from each row's sums to its
// coefficients. A batch takes that way together, with a row in each lane.
#ifndef NORMKIT_ROWS_NARROW_SUMS
#define NORMKIT_ROWS_NARROW_SUMS
#include "normkit/detail/rows/pivot.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/narrow_sums.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Real> struct NarrowBatch {
  static constexpr int coefficients = coefficient::minus_pivot + 1;

  Reducer<Reduction::sum, Real, tuning::waiting_lane_bytes / int{sizeof(Real)}> lanes[term::all];
  Real of[coefficients][reduced_together];
  unsigned off_centre, out_of_range;  // a bit for each row
  const void* pipeline;               // whose source is its first part
  Index first, count, width;
  Index ahead;         // elements to what is worth prefetching
  std::uint8_t slot;   // of the first row. A pass ends at `count` of them.
  std::uint8_t step;   // from one row that is written to the next
  bool shares_pivots;  // enough rows have got one to be measured again together

  // Before a first batch that is short. Later ones leave their spare lanes as they are: stores just
  // before the estimate would hold up its loads until all earlier stores were done.
  NORMKIT_NOINLINE void clear_lanes() {
    lanes[term::products].clear(), lanes[term::values].clear();
  }
  NORMKIT_HOT Index take(Index from, Index end) {
    first = from, slot = 0;
    return count = lesser<Index>(reduced_together, end - from);
  }
};

NORMKIT_HOT bool repay_shared_pivots(unsigned rows) {
  for (int k = 1; k < tuning::fewest_shared_pivots; ++k) rows &= rows - 1;
  return rows != 0;
}

// Copies a number for each row that has a bit. Where about half of them do, no branch could be
// foreseen.
template <bool Negates = false, class Real>
NORMKIT_HOT void copy_marked(unsigned rows, const Real* __restrict from, Real* __restrict to) {
  using Bits = BitsOf<Real>;
  constexpr Bits sign = Negates ? ~magnitude_mask<Real> : 0;
  for (int k = 0; k < reduced_together; ++k) {
    const Bits old = with_bits<Bits>(to[k]), taken = -static_cast<Bits>(rows >> k & 1U);
    to[k] = with_bits<Real>((old & ~taken) | ((with_bits<Bits>(from[k]) ^ sign) & taken));
  }
}

// For the first time, or with Mode::rows around their pivots.
template <class Terms, class Real, Mode M = Mode::plain, class Count = int>
void sum_narrow_rows(NarrowBatch<Real>& batch) {
  const Index width = batch.width, count = batch.count;
  if constexpr (has_twin_for_few<typename Terms::Input, Count> && M == Mode::plain &&
                operands_in<typename Terms::Input> == 1) {
    if (ends_in_few<Real>(width)) return sum_narrow_rows<Terms, Real, M, Few>(batch);
  }
  auto input = *static_cast<const typename Terms::Input*>(batch.pipeline);
  move_on(input, batch.first);
  Index k = batch.slot;
  do {
    const Real pivot = M == Mode::plain ? 0 : batch.of[coefficient::minus_pivot][k];
    OneGroup<Real> group(&pivot, 0);  // the sums read no other coefficient
    ChunkSum<Terms, M>().template add_narrow<Count>(input, group, width, batch.lanes, k);
    move_on(input, 1);
  } while (++k < count);
}

// Those of more than a chunk leave their totals in one lane, among zeros.
template <class Terms, class Real> void sum_wide_rows(NarrowBatch<Real>& batch) {
  static_assert(!Terms::centred);
  auto input = *static_cast<const typename Terms::Input*>(batch.pipeline);
  move_on(input, batch.first);
  Index k = 0;
  do {
    LineSums<Real> line{};
    sum_line<Terms, Mode::plain>(input, none, batch.width, line);
    const Real total = line.total.products.first_lane();
    batch.lanes[term::products].set(k, Block<Real>::broadcast(total).first(1).low);
    move_on(input, 1);
  } while (++k < batch.count);
}

// The coefficients of a summed batch, whose statistics a forward also saves. Packed rows
// (packed.hpp) are reduced already, and so cheap to measure again that one pivot repays it.
template <bool Centred, class Real, bool Packed = false>
void estimate_batch(NarrowBatch<Real>& batch, const Job<Real>& job, bool has_pivots) {
  using V = Vector<Real>;
  auto& [squares, values] = batch.lanes;
  const GroupRange rows{job.groups[batch.first], job.groups.stride, batch.count};
  unsigned off_centre = 0, out_of_range = 0;
  Real means[reduced_together];
  for (int k = 0; k < rows.count; k += V::lanes) {
    V sum = squares.template results<Packed>(k);
    Estimate<V> e =
        estimate<Centred>(job, sum, Centred ? values.template results<Packed>(k) : V::broadcast(0));
    e.slope.store(batch.of[coefficient::slope] + k);
    out_of_range |= e.out_of_range << k;
    if constexpr (Centred) {
      e.shift.store(batch.of[coefficient::shift] + k);
      Real* const pivots = batch.of[coefficient::minus_pivot] + k;
      V minus_pivot = has_pivots ? V::load(pivots) : -V::broadcast(0);
      minus_pivot.store(pivots);
      (e.offset - minus_pivot).store(means + k);
      off_centre |= e.off_centre << k;
      if (NORMKIT_UNLIKELY(has_pivots)) {  // for is_last_move; arrays would not fit the stack
        (sum * V::broadcast(job.inverse_count)).store(squares.spent() + k);
        e.offset.store(values.spent() + k);
      }
    }
  }
  const unsigned in_use = (1U << rows.count) - 1;
  batch.off_centre = off_centre &= in_use, batch.out_of_range = out_of_range & in_use;
  save(job, batch.of[coefficient::slope], job.rstd, rows);
  if constexpr (Centred) save(job, means, job.mean, rows);
  batch.shares_pivots = false;
  if (!Centred || NORMKIT_LIKELY(off_centre == 0)) return;
  Real* const pivots = batch.of[coefficient::minus_pivot];
  unsigned moved = off_centre;
  for (Index k = 0; has_pivots && k < rows.count; ++k) {
    const unsigned row = moved & 1U << k;
    if (row != 0 && is_last_move(squares.spent()[k], values.spent()[k], pivots[k])) {
      batch.of[coefficient::shift][k] = 0, batch.off_centre ^= row;
    } else {
      moved ^= row;
    }
  }
  copy_marked<true>(moved, means, pivots);
  batch.shares_pivots = !has_pivots && (Packed || repay_shared_pivots(moved));
}

template <class Real> using NarrowPass = void (*)(NarrowBatch<Real>&);

// Only a centred norm has the last two.
template <class Real> struct NarrowSums {
  NarrowPass<Real> first;
  void (*estimate)(NarrowBatch<Real>&, const Job<Real>&, bool has_pivots);
  NarrowPass<Real> again = nullptr;
  AroundPivot<Real> alone = nullptr;
};
template <class Terms, class Real = typename Terms::Real, bool = Terms::centred>
inline constexpr NarrowSums<Real> narrow_sums{&sum_narrow_rows<Terms, Real>,
                                              &estimate_batch<false, Real>};
template <class Terms, class Real> inline constexpr NarrowSums<Real> narrow_sums<Terms, Real, true>{
    &sum_narrow_rows<Terms, Real>, &estimate_batch<true, Real>,
    &sum_narrow_rows<Terms, Real, Mode::rows>, &around_pivot<Terms, Real>};
template <class Terms, class Real = typename Terms::Real>
inline constexpr NarrowSums<Real> wide_sums{&sum_wide_rows<Terms, Real>,
                                            &estimate_batch<false, Real>};

// Around the pivots, if there are enough to repay it. Returns whether it did.
template <class Real> NORMKIT_HOT bool measure_again(NarrowBatch<Real>& batch, const Job<Real>& job,
                                                     const NarrowSums<Real>& sums) {
  if (NORMKIT_LIKELY(!batch.shares_pivots)) return false;
  const unsigned out_of_range = batch.out_of_range;
  sums.again(batch), sums.estimate(batch, job, true);
  batch.out_of_range |= out_of_range;
  return true;
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
