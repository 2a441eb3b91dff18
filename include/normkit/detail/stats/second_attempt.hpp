// The decisions for one group whose first sums cannot be trusted: a large mean, squares out of
// range, or a NaN. Each rests on the group's own values, so its bits do not depend on its batch.
#pragma once

#include <cmath>

#include "normkit/detail/stats/stats.hpp"

NORMKIT_BEGIN_DETAIL
inline double scaled_epsilon(double epsilon, double scale) {
  return pinned(pinned(epsilon * scale) * scale);
}

// Squares that underflow cannot tell a constant group from any other, so they would never end the
// search for a pivot. It ends with this last small move, which brings a constant group to 0.
template <class Real> bool is_last_move(Real square, Real offset, Real minus_pivot) {
  return beyond(smallest_normal<Real>, square) && !beyond(offset * 1024, minus_pivot);
}

// Returns whether it changed.
template <class Real> NORMKIT_HOT bool move_pivot(Real& minus_pivot, Real offset) {
  const Real before = minus_pivot;
  minus_pivot = pinned(minus_pivot - offset);
  return minus_pivot != before;
}

// One group of a batch. While it is measured, its sums lie in the places of its gradient's means.
template <class Real> struct GroupRef {
  const Job<Real>& job;
  Index index;  // among those of the call
  Real &slope, &shift, &minus_pivot, &minus_projection, &gradient_mean, &scale, &gain, &factor;

  Real square() const { return pinned(minus_projection * job.inverse_count); }
  Real offset() const { return pinned(gradient_mean * job.inverse_count); }
  double variance() const {
    const double mean = as_double(offset());
    if (!is_finite(square())) return not_a_number<double>();
    return greater(0.0, pinned(as_double(square()) - pinned(mean * mean)));
  }

  // These two return whether anything changed, so that another pass would help.
  bool recentre(bool out_of_range) const {
    return (out_of_range || !is_last_move(square(), offset(), minus_pivot)) &&
           move_pivot(minus_pivot, offset());
  }
  NORMKIT_COLD bool rescale() const {
    using R = Range<Real>;
    const bool is_tiny = beyond(R::tiny, square()) && scale <= 1 &&
                         scaled_epsilon(job.epsilon, as_double(scale)) < as_double(R::tiny) &&
                         job.least_norm * as_double(scale) < 1 / as_double(R::rstd_of_tiny) &&
                         (scale < 1 || beyond(R::largest_to_scale_up, minus_pivot));
    const Real step = is_tiny ? R::up : beyond(square(), R::huge) && scale >= 1 ? R::down : 1;
    scale *= step;
    minus_pivot *= step;
    return step != 1;
  }

  // For a doubt that no pass removed. These two return whether the norm was clamped.
  NORMKIT_COLD bool accept(bool out_of_range) const {
    if (out_of_range || !is_last_move(square(), offset(), minus_pivot))
      return set_in_double(as_double(offset()), variance());
    move_pivot(minus_pivot, offset());
    shift = 0;
    return false;
  }

  // Sets the coefficients from the mean and variance of d. A forward also saves the statistics.
  NORMKIT_COLD bool set_in_double(double mean_of_d, double variance_of_d) const {
    const double spread = pinned(variance_of_d + scaled_epsilon(job.epsilon, as_double(scale)));
    const bool is_number = is_finite(variance_of_d) && is_finite(mean_of_d);
    const double root = pinned(std::sqrt(spread)),
                 least = pinned(job.least_norm * as_double(scale));
    const bool is_clamped = beyond(least, root);
    double rstd = is_number ? quotient(1, is_clamped ? least : root) : not_a_number<double>();
    factor = static_cast<Real>(pinned(rstd * as_double(scale)));
    // A constant group stays at zero under any positive epsilon, however small.
    constexpr double steepest = as_double(largest<Real>);
    const bool is_guarded = job.epsilon > 0 || job.least_norm > 0;
    if (is_guarded && is_finite(variance_of_d) && beyond(rstd, steepest)) rstd = steepest;
    slope = static_cast<Real>(rstd);
    // A NaN that came from the caller's statistics could have any payload.
    shift = is_nan(rstd) ? 0 : static_cast<Real>(pinned(-mean_of_d * rstd));
    if (is_nan(rstd)) minus_pivot = 0;
    if (job.backward) return is_clamped;

    const double mean = quotient(pinned(mean_of_d - as_double(minus_pivot)), as_double(scale));
    if (job.mean != nullptr) job.mean[index] = static_cast<Real>(is_nan(rstd) ? rstd : mean);
    if (job.rstd != nullptr) job.rstd[index] = factor;
    return is_clamped;
  }

  void divide_out_gain(Real rstd) const {
    factor = static_cast<Real>(quotient(as_double(rstd), as_double(gain)));
  }
};
NORMKIT_END_DETAIL
