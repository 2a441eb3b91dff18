// Measures one contiguous row around a pivot.
#ifndef NORMKIT_ROWS_PIVOT
#define NORMKIT_ROWS_PIVOT
#include "normkit/detail/ops/source.hpp"
#include "normkit/detail/rows/loops.hpp"
#include "normkit/detail/stats/estimate.hpp"
#include "normkit/detail/stats/second_attempt.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real>
using AroundPivot = bool (*)(const void* source, const Job<Real>&, Index row, Real* of, Index step);
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/pivot.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <bool Centred, class Real> NORMKIT_HOT void accept(const Job<Real>& job, Index row,
                                                            const Estimate<Lane<Real>>& e,
                                                            RowStats<Real>& stats, bool saves) {
  const Real rstd = stats.of[coefficient::slope] = e.slope.first_lane();
  if (Centred) stats.of[coefficient::shift] = e.shift.first_lane();
  if (saves && NORMKIT_UNLIKELY(job.rstd != nullptr)) job.rstd[job.groups[row]] = rstd;
  if (saves && Centred && NORMKIT_UNLIKELY(job.mean != nullptr))
    job.mean[job.groups[row]] = pinned(e.offset.first_lane() - stats.of[coefficient::minus_pivot]);
}

// Starts from the pivot among the row's coefficients, which lie `step` apart, and moves it while
// that helps. In a backward, a saved mean that was refused is still the best one. Returns false
// where the row needs the second attempt.
template <class Terms, class Real> NORMKIT_NOINLINE bool try_pivots(const void* source,
                                                                    const Job<Real>& job, Index row,
                                                                    Real* of, Index step) {
  constexpr bool centred = Terms::centred;
  auto line = *static_cast<const typename Terms::Input*>(source);
  move_on(line, row);
  RowStats<Real> stats{{0, -pinned(Real{0}), of[coefficient::minus_pivot * step]}};
  Real& minus_pivot = stats.of[coefficient::minus_pivot];
  if (centred && job.backward && job.mean != nullptr) minus_pivot = -job.mean[job.groups[row]];
  for (int turn = 0; turn < tuning::most_extra_passes; ++turn) {
    LineSums<Real> sums{};
    sum_line<Terms, Mode::rows>(line, OneGroup<Real>(stats.of), job.width, sums);
    Estimate<Lane<Real>> e = estimate<centred>(job, sums.total.products, sums.total.values);
    if (e.out_of_range != 0) break;
    if (e.off_centre != 0) {
      const Real square = pinned(sums.total.products.first_lane() * job.inverse_count);
      const bool is_last = is_last_move(square, e.offset.first_lane(), minus_pivot);
      if (!move_pivot(minus_pivot, e.offset.first_lane()) && !is_last) break;
      if (!is_last) continue;
      e.offset = e.shift = Lane<Real>::broadcast(0);
    }
    const bool is_forward = centred && !job.backward;  // no other forward comes here
    accept<centred>(job, row, e, stats, is_forward);
    NORMKIT_UNROLL
    for (int which = 0; which <= coefficient::minus_pivot; ++which)
      of[which * step] = stats.of[which];
    return is_forward || !beyond(stats.of[coefficient::slope], Range<Real>::steep);
  }
  return false;
}

// Values that were kept are a plain x, so their sources share its loop.
template <class Terms, class Real>
bool around_pivot(const void* source, const Job<Real>& job, Index row, Real* of, Index step) {
  if constexpr (Terms::Input::reads_kept) {
    const auto& kept = static_cast<const typename Terms::Input*>(source)->kept;
    using Plain = Source<Tensor<const typename Bare<decltype(kept)>::Element, Shape::like_x>>;
    const Plain x{{kept}, none};
    return try_pivots<typename Terms::template Of<Plain>>(&x, job, row, of, step);
  } else {
    return try_pivots<Terms>(source, job, row, of, step);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
