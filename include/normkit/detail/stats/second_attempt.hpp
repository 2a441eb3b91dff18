// The decisions for one group whose first sums cannot be trusted: a large mean, squares out of
// range, or a NaN. Each rests on the group's own values, so its bits do not depend on its batch.
#pragma once

#include <cmath>

#include "normkit/detail/stats/stats.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> Real mean_of(const Job<Real>& job, Stats<Real>& stats, int which, Index k) {
  return pinned(stats.sum(which)[k] * job.inverse_count);
}

inline double scaled_epsilon(double epsilon, double scale) {
  return pinned(pinned(epsilon * scale) * scale);
}

// Squares that underflow cannot tell a constant group from any other, so they would never end the
// search for a pivot. It ends with this last small move, which brings a constant group to 0.
template <class Real> bool is_last_move(Real square, Real offset, Real minus_pivot) {
  return beyond(smallest_normal<Real>, square) && !beyond(offset * 1024, minus_pivot);
}

// These three return whether anything changed.
template <class Real> NORMKIT_INLINE bool move_pivot(Real& minus_pivot, Real offset) {
  const Real before = minus_pivot;
  minus_pivot = pinned(minus_pivot - offset);
  return minus_pivot != before;
}

template <class Real> bool rescale(const Job<Real>& job, Stats<Real>& stats, Index k) {
  using R = Range<Real>;
  Real& scale = stats.of[coefficient::scale][k];
  Real& minus_pivot = stats.of[coefficient::minus_pivot][k];
  const Real square = mean_of(job, stats, term::products, k);
  Real step = 1;
  if (beyond(square, R::huge) && scale >= 1) step = R::down;
  if (beyond(R::tiny, square) && scale <= 1 &&
      scaled_epsilon(job.epsilon, as_double(scale)) < as_double(R::tiny) &&
      (scale < 1 || beyond(R::largest_to_scale_up, minus_pivot))) {
    step = R::up;
  }
  scale *= step;
  minus_pivot *= step;
  return step != 1;
}

template <class Real> NORMKIT_NOINLINE bool mend(const Job<Real>& job, Stats<Real>& stats,
                                                 Index count, const Doubts& doubts) {
  bool changed = false;
  for (Index k = 0; k < count; ++k) {
    Real& minus_pivot = stats.of[coefficient::minus_pivot][k];
    const Real offset = mean_of(job, stats, term::values, k);
    if (doubts.off_centre[k] &&
        (doubts.out_of_range[k] ||
         !is_last_move(mean_of(job, stats, term::products, k), offset, minus_pivot)))
      changed |= move_pivot(minus_pivot, offset);
    if (doubts.out_of_range[k]) changed |= rescale(job, stats, k);
  }
  return changed;
}

template <class Real> double variance_of(const Job<Real>& job, Stats<Real>& stats, Index k) {
  const double offset = as_double(mean_of(job, stats, term::values, k));
  const double square = as_double(mean_of(job, stats, term::products, k));
  if (!is_finite(square)) return not_a_number<double>();
  return greater(0.0, pinned(square - pinned(offset * offset)));
}

// Sets a group's coefficients from the mean and variance of its d, in double. A forward also saves
// the statistics, as those of `group`.
template <class Real> void set_in_double(const Job<Real>& job, Stats<Real>& stats, Index k,
                                         Index group, double offset, double variance) {
  const double scale = as_double(stats.of[coefficient::scale][k]);
  const double spread = pinned(variance + scaled_epsilon(job.epsilon, scale));
  double slope = is_finite(variance) && is_finite(offset) ? quotient(1, pinned(std::sqrt(spread)))
                                                          : not_a_number<double>();
  stats.of[coefficient::factor][k] = static_cast<Real>(pinned(slope * scale));
  // A constant group stays at zero under any positive epsilon, however small.
  if (job.epsilon > 0 && is_finite(variance) && beyond(slope, as_double(largest<Real>))) {
    slope = as_double(largest<Real>);
  }
  stats.of[coefficient::slope][k] = static_cast<Real>(slope);
  // A NaN that came from the caller's statistics could have any payload.
  stats.of[coefficient::shift][k] = is_nan(slope) ? 0 : static_cast<Real>(pinned(-offset * slope));
  if (is_nan(slope)) stats.of[coefficient::minus_pivot][k] = 0;
  if (job.backward) return;

  const double mean =
      quotient(pinned(offset - as_double(stats.of[coefficient::minus_pivot][k])), scale);
  if (job.mean != nullptr) job.mean[group] = static_cast<Real>(is_nan(slope) ? slope : mean);
  if (job.rstd != nullptr) job.rstd[group] = stats.of[coefficient::factor][k];
}

template <class Real> void divide_out_gain(Stats<Real>& stats, Index k) {
  Real& factor = stats.of[coefficient::factor][k];
  factor =
      static_cast<Real>(quotient(as_double(factor), as_double(stats.of[coefficient::gain][k])));
}
NORMKIT_END_DETAIL
