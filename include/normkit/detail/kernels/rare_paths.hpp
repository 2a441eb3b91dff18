// Groups whose first sums cannot be trusted: a large mean, squares out of range, or a NaN.
// Each is given a better pivot or scale and measured again. Every decision rests on the group's own
// values, so its bits do not depend on its batch.
#pragma once

#include <cmath>

#include "normkit/detail/kernels/types.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// Mean squares between tiny and huge have lost nothing to underflow or overflow. One step of the
// scale brings any finite group into that range, without pushing it out at the other end.
template <class Real> struct Range {
  static constexpr bool is_float = sizeof(Real) == 4;
  static constexpr Real tiny = static_cast<Real>(is_float ? 0x1p-80 : 0x1p-800);
  static constexpr Real huge = static_cast<Real>(is_float ? 0x1p100 : 0x1p1000);
  static constexpr Real up = static_cast<Real>(is_float ? 0x1p84 : 0x1p600);
  static constexpr Real down = static_cast<Real>(is_float ? 0x1p-84 : 0x1p-600);
  static constexpr Real largest_to_scale_up = static_cast<Real>(is_float ? 0x1p40 : 0x1p400);
  // Beyond this rstd, products that underflowed could matter in dx.
  static constexpr Real steep = 0x1p10;
  static constexpr Real gain_up = static_cast<Real>(is_float ? 0x1p24 : 0x1p53);
  static constexpr Real gain_down = 0x1p-40;
};

template <class Real> bool uses_term(const Job<Real>& job, int which) {
  return uses_term(job.centred, job.backward, which);
}

template <class Real>
Real mean_of(const Job<Real>& job, const GroupBatch<Real>& g, int which, int lane) {
  return uses_term(job, which) ? pinned(g.sum[which][lane] * job.inverse_count) : 0;
}

inline double scaled_epsilon(double epsilon, double scale) {
  return pinned(pinned(epsilon * scale) * scale);
}

// Improves a group's pivot and scale. Returns whether anything changed.
template <class Real> bool refine(const Job<Real>& job, GroupBatch<Real>& g, int lane) {
  using G = GroupBatch<Real>;
  using R = Range<Real>;
  Real& scale = g.of[G::scale][lane];
  Real& minus_pivot = g.of[G::minus_pivot][lane];
  const Real square = mean_of(job, g, term::squares, lane);
  const Real offset = mean_of(job, g, term::values, lane);

  Real step = 1;
  bool moved = false;
  if (beyond(square, R::huge)) {
    if (scale >= 1) step = R::down;
  } else {
    const bool underflows = beyond(R::tiny, square);
    if (beyond(pinned(offset * offset) * job.centring, square) ||
        (underflows && beyond(offset, square))) {
      const Real better = pinned(minus_pivot - offset);
      moved = better != minus_pivot;
      minus_pivot = better;
    }
    if (underflows && scale <= 1 &&
        scaled_epsilon(job.epsilon, as_double(scale)) < as_double(R::tiny) &&
        (scale < 1 || beyond(R::largest_to_scale_up, minus_pivot))) {
      step = R::up;
    }
  }
  scale *= step;
  minus_pivot *= step;
  return moved || step != 1;
}

// Sets a group's coefficients from the mean and variance of its d, in double.
template <class Real> void set_normalizer(const Job<Real>& job, GroupBatch<Real>& g, int lane,
                                          double offset, double variance) {
  using G = GroupBatch<Real>;
  const double scale = as_double(g.of[G::scale][lane]);
  const double spread = pinned(variance + scaled_epsilon(job.epsilon, scale));
  double slope =
      is_finite(variance) ? quotient(1, pinned(std::sqrt(spread))) : not_a_number<double>();
  g.of[G::factor][lane] = static_cast<Real>(pinned(slope * scale));
  // A constant group stays at zero under any positive epsilon, however small.
  if (job.epsilon > 0 && is_finite(variance) && beyond(slope, as_double(largest<Real>))) {
    slope = as_double(largest<Real>);
  }
  g.of[G::slope][lane] = static_cast<Real>(slope);
  g.of[G::shift][lane] = static_cast<Real>(pinned(-offset * slope));
}

template <class Real>
double variance_of(const Job<Real>& job, const GroupBatch<Real>& g, int lane) {
  const double offset = as_double(mean_of(job, g, term::values, lane));
  const double square = as_double(mean_of(job, g, term::squares, lane));
  if (!is_finite(square)) return not_a_number<double>();
  return greater(0.0, pinned(square - pinned(offset * offset)));
}

template <class Real> void save_statistics(const Job<Real>& job, const GroupBatch<Real>& g,
                                           int lane, Index group, double offset) {
  using G = GroupBatch<Real>;
  const double mean = quotient(pinned(offset - as_double(g.of[G::minus_pivot][lane])),
                               as_double(g.of[G::scale][lane]));
  const bool is_number = is_finite(offset) && !is_nan(g.of[G::slope][lane]);
  if (job.mean != nullptr)
    job.mean[group] = is_number ? static_cast<Real>(mean) : not_a_number<Real>();
  if (job.rstd != nullptr) job.rstd[group] = g.of[G::factor][lane];
}

// Sums the doubtful groups' gradients against n itself, with a gain that keeps them in range.
// Leaves gradient_mean and minus_projection still multiplied by the gain.
template <class Real> void remeasure_gradients(const Job<Real>& job, GroupBatch<Real>& g, int count,
                                               Remeasure remeasure) {
  using G = GroupBatch<Real>;
  using R = Range<Real>;
  for (int lane = 0; lane < count; ++lane) {
    if (!g.is_doubtful(lane)) continue;
    g.of[G::unit][lane] = g.of[G::slope][lane];
    g.of[G::gain][lane] = beyond(g.of[G::factor][lane], R::steep) ? R::gain_up : 1;
  }
  for (bool again = true; again;) {
    remeasure();
    again = false;
    for (int lane = 0; lane < count; ++lane) {
      if (!g.is_doubtful(lane)) continue;
      const Real mean = mean_of(job, g, term::gradients, lane);
      const Real projection =
          pinned(mean_of(job, g, term::products, lane) + pinned(g.of[G::shift][lane] * mean));
      g.of[G::gradient_mean][lane] = mean;
      g.of[G::minus_projection][lane] = -projection;
      if ((beyond(mean, R::huge) || beyond(projection, R::huge)) && g.of[G::gain][lane] >= 1) {
        g.of[G::gain][lane] = R::gain_down;
        again = true;
      }
    }
  }
}

template <class Real> void divide_out_gain(GroupBatch<Real>& g, int lane) {
  using G = GroupBatch<Real>;
  Real& factor = g.of[G::factor][lane];
  factor = static_cast<Real>(quotient(as_double(factor), as_double(g.of[G::gain][lane])));
}

// Follows a settle that left doubts. Returns whether any group's scale or gain may differ from 1.
template <class Real> NORMKIT_NOINLINE bool resolve(const Job<Real>& job, GroupBatch<Real>& g,
                                                    const GroupRange& range, Remeasure remeasure) {
  for (int pass = 0; pass < tuning::most_extra_passes; ++pass) {
    bool changed = false;
    for (int lane = 0; lane < range.count; ++lane) {
      if (g.is_doubtful(lane) && refine(job, g, lane)) changed = true;
    }
    if (!changed) break;
    remeasure();
    if (!job.settle(job, g, range)) return false;
  }
  for (int lane = 0; lane < range.count; ++lane) {
    if (!g.is_doubtful(lane)) continue;
    const double offset = as_double(mean_of(job, g, term::values, lane));
    set_normalizer(job, g, lane, offset, variance_of(job, g, lane));
    if (!job.backward) save_statistics(job, g, lane, range[lane], offset);
  }
  if (job.backward) {
    remeasure_gradients(job, g, range.count, remeasure);
    for (int lane = 0; lane < range.count; ++lane) {
      if (g.is_doubtful(lane)) divide_out_gain(g, lane);
    }
  }
  return true;
}

// From a batch's first sums to its coefficients. Returns what resolve returns.
template <class Real> NORMKIT_INLINE bool conclude(const Job<Real>& job, GroupBatch<Real>& g,
                                                   const GroupRange& range, Remeasure remeasure) {
  if (job.exchange == nullptr)
    return job.settle(job, g, range) && resolve(job, g, range, remeasure);
  job.exchange(job, g, range, remeasure);
  return true;
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
