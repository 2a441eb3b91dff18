// The backward's measuring and sums on narrow rows, which share their reductions in batches.
#ifndef NORMKIT_ROWS_BACKWARD_NARROW
#define NORMKIT_ROWS_BACKWARD_NARROW
#include "normkit/detail/rows/backward_rows.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/backward_narrow.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Starts the pivots of a batch at the saved means, if enough of them were `refused`.
template <class Real> NORMKIT_HOT void take_saved_pivots(NarrowBatch<Real>& batch,
                                                         const Job<Real>& job, unsigned refused) {
  using V = Vector<Real>;
  batch.shares_pivots = repay_shared_pivots(refused), batch.out_of_range = 0;
  if (!batch.shares_pivots) return;
  Real means[greater(Block<Real>::lanes, reduced_together)];
  const Real* const saved =
      restore(job.mean, means, {job.groups[batch.first], job.groups.stride, batch.count});
  for (int k = 0; k < batch.count; k += V::lanes)
    (-V::load(saved + k)).store(batch.of[coefficient::minus_pivot] + k);
}

// Measures the narrow rows whose statistics are `unknown`, and leaves marked those that must be
// measured alone. Returns those that may have got a pivot.
template <class Real>
NORMKIT_NOINLINE Marks measure_in_batches(const RowBatch<Real>& rows, const Job<Real>& job,
                                          const NarrowSums<Real>& sums, Marks& unknown) {
  using V = Vector<Real>;
  NarrowBatch<Real> batch;
  batch.pipeline = rows.pipeline, batch.width = rows.width;
  batch.clear_lanes();
  const bool centred = sums.again != nullptr, were_saved = centred && job.rstd != nullptr;
  Marks pivoted{};
  for (Index first = 0; first < rows.count; first += reduced_together) {
    const Index count = batch.take(rows.first + first, rows.first + rows.count);
    unsigned found = unknown.from(first) & ((1U << count) - 1);
    if (were_saved) {
      take_saved_pivots(batch, job, found);
    } else {
      sums.first(batch), sums.estimate(batch, job, false);
    }
    const bool has_pivots = measure_again(batch, job, sums);
    if (were_saved && !has_pivots) continue;
    found &= ~(batch.off_centre | batch.out_of_range);
    for (int k = 0; k < count; k += V::lanes) {
      V slope = V::load(batch.of[coefficient::slope] + k);
      found &= ~(slope.beyond(V::broadcast(Range<Real>::steep)) << k);
    }
    const int coefficients = has_pivots ? batch.coefficients : centred ? 2 : 1;
    for (int which = 0; which < coefficients; ++which)
      copy_marked(found, batch.of[which], rows.of + which * rows.capacity + first);
    unknown.remove(first, found), pivoted.add(first, has_pivots ? found : 0);
    if (NORMKIT_UNLIKELY(batch.out_of_range != 0)) break;  // the kernel will stop there
  }
  return pivoted;
}

template <class Terms, class Real>
Marks measure_narrow_rows(const RowBatch<Real>& rows, const Job<Real>& job, Marks& unknown) {
  return measure_in_batches(rows, job, narrow_sums<Terms>, unknown);
}

template <class Real> using WaitingLanes = Reducer<Reduction::sum, Real>;

// For rows of one chunk. Their lanes wait for a reduction that they share.
template <class Terms, Mode M, class Real, class Count = int>
void sum_narrow_gradients(const RowBatch<Real>& rows, WaitingLanes<Real>* lanes) {
  if constexpr (has_twin_for_few<typename Terms::Input, Count> && M == Mode::plain) {
    if (ends_in_few<Real>(rows.width))
      return sum_narrow_gradients<Terms, M, Real, Few>(rows, lanes);
  }
  auto input = *static_cast<const typename Terms::Input*>(rows.pipeline);
  move_on<false>(input, rows.first);
  const Index width = rows.width, count = rows.count;
  const Real* const of = rows.of;
  Index row = 0;
  do {
    OneGroup<Real> group(of + row, rows.capacity);
    ChunkSum<Terms, M>().template add_narrow<Count>(input, group, width, lanes, row);
    move_on<false>(input, 1);
  } while (++row < count);
}

// Completes their coefficients, and returns the first row whose sums are too large, or else the
// count. The lanes beyond the rows overwrite nothing that is in use.
template <class Real>
NORMKIT_NOINLINE Index find_narrow_means(const RowBatch<Real>& rows, const Job<Real>& job,
                                         void (*sum)(const RowBatch<Real>&, WaitingLanes<Real>*),
                                         bool centred) {
  using V = Vector<Real>;
  WaitingLanes<Real> lanes[term::all];
  sum(rows, lanes);
  Real* const of = rows.of;
  const Index count = rows.count;
  for (Index k = count; NORMKIT_UNLIKELY(k % V::lanes != 0); ++k)
    lanes[term::products].set(k, V::broadcast(0)), lanes[term::values].set(k, V::broadcast(0));
  unsigned too_large = 0;
  for (int k = 0; k < count; k += V::lanes) {
    V products = lanes[term::products].results(k);
    V values = centred ? lanes[term::values].results(k) : V::broadcast(0);
    too_large |= to_means(job, products, values) << k;
    products.store(of + coefficient::minus_projection * rows.capacity + k);
    values.store(of + coefficient::gradient_mean * rows.capacity + k);
  }
  Index good = NORMKIT_LIKELY(too_large == 0) ? count : 0;
  while (good < count && (too_large >> good & 1U) == 0) ++good;
  return good;
}

// Always on all its rows.
template <class Terms, Mode M, class Real>
Index sum_in_batch(const RowBatch<Real>& rows, const Job<Real>& job, Index, Index) {
  return find_narrow_means(rows, job, &sum_narrow_gradients<Terms, M, Real>, Terms::centred);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
