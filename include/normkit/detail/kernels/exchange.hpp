// The halves of a sharded norm. Each of these takes the place of the step between measuring a
// batch of groups and writing it.
#pragma once

#include "normkit/detail/kernels/rare_paths.hpp"
#include "normkit/moments.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

template <class Real> void export_moments(const Job<Real>& job, GroupBatch<Real>& g,
                                          const GroupRange& range, Remeasure remeasure) {
  using G = GroupBatch<Real>;
  if (job.settle(job, g, range)) resolve(job, g, range, remeasure);
  for (int lane = 0; lane < range.count; ++lane) {
    const double scale = as_double(g.of[G::scale][lane]);
    Moments& moments = static_cast<Moments*>(job.packed)[range[lane]];
    moments.count = static_cast<double>(job.width);
    set_mean(moments, quotient(-as_double(g.of[G::minus_pivot][lane]), scale),
             quotient(as_double(mean_of(job, g, term::values, lane)), scale));
    moments.deviation = quotient(std::sqrt(variance_of(job, g, lane)), scale);
  }
}

template <class Real>
void import_moments(const Job<Real>& job, GroupBatch<Real>& g, const GroupRange& range, Remeasure) {
  using G = GroupBatch<Real>;
  using R = Range<Real>;
  for (int lane = 0; lane < range.count; ++lane) {
    const Moments& moments = static_cast<const Moments*>(job.packed)[range[lane]];
    const double square = pinned(moments.deviation * moments.deviation);
    Real scale = 1;
    if (beyond(square, as_double(R::huge))) {
      scale = R::down;
    } else if (pinned(square + job.epsilon) < as_double(R::tiny) &&
               beyond(as_double(R::largest_to_scale_up), moments.mean)) {
      scale = R::up;
    }
    const double mean = pinned(moments.mean * as_double(scale));
    const double deviation = pinned(moments.deviation * as_double(scale));
    const Real pivot = pinned(static_cast<Real>(mean));
    const double offset =
        pinned(pinned(mean - as_double(pivot)) + pinned(moments.mean_low * as_double(scale)));
    g.of[G::scale][lane] = scale;
    g.of[G::minus_pivot][lane] = -pivot;
    set_normalizer(job, g, lane, offset, pinned(deviation * deviation));
    if (!job.backward) save_statistics(job, g, lane, range[lane], offset);
  }
}

template <class Real> void export_gradient_sums(const Job<Real>& job, GroupBatch<Real>& g,
                                                const GroupRange& range, Remeasure remeasure) {
  using G = GroupBatch<Real>;
  import_moments(job, g, range, remeasure);
  for (unsigned& lanes : g.doubtful) lanes = ~0U;
  remeasure_gradients(job, g, range.count, remeasure);
  for (int lane = 0; lane < range.count; ++lane) {
    const double to_sum = quotient(static_cast<double>(job.width), as_double(g.of[G::gain][lane]));
    static_cast<GradientSums*>(job.sums)[range[lane]] = {
        as_double(g.of[G::gradient_mean][lane]) * to_sum,
        -as_double(g.of[G::minus_projection][lane]) * to_sum};
  }
}

template <class Real> void import_gradient_sums(const Job<Real>& job, GroupBatch<Real>& g,
                                                const GroupRange& range, Remeasure remeasure) {
  using G = GroupBatch<Real>;
  using R = Range<Real>;
  import_moments(job, g, range, remeasure);
  for (int lane = 0; lane < range.count; ++lane) {
    const double count = static_cast<const Moments*>(job.packed)[range[lane]].count;
    const GradientSums& sums = static_cast<const GradientSums*>(job.sums)[range[lane]];
    const double mean = quotient(sums.gradient, count);
    const double projection = quotient(sums.projection, count);
    const bool large = beyond(mean, as_double(R::huge)) || beyond(projection, as_double(R::huge));
    const Real gain = large                                     ? R::gain_down
                      : beyond(g.of[G::factor][lane], R::steep) ? R::gain_up
                                                                : 1;
    g.of[G::gain][lane] = gain;
    g.of[G::gradient_mean][lane] = static_cast<Real>(pinned(mean * as_double(gain)));
    g.of[G::minus_projection][lane] = static_cast<Real>(pinned(-projection * as_double(gain)));
    divide_out_gain(g, lane);
  }
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
