// The halves of a sharded norm. Each takes the place of finding the coefficients of a batch.
#pragma once

#include "normkit/detail/stats/find.hpp"
#include "normkit/moments.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real>
void export_moments(const GroupBatch<Real>& batch, Moments* all, GradientSums*) {
  batch.measure();
  for (Index k = 0; k < batch.job.groups.count; ++k) {
    const GroupRef<Real> group = batch[k];
    const double scale = as_double(group.scale);
    all[group.index].count = static_cast<double>(batch.job.width);
    all[group.index].deviation = quotient(std::sqrt(group.variance()), scale);
    set_mean(all[group.index], quotient(-as_double(group.minus_pivot), scale),
             quotient(as_double(group.offset()), scale));
  }
}

template <class Real>
void import_moments(const GroupBatch<Real>& batch, Moments* all, GradientSums*) {
  using R = Range<Real>;
  for (Index k = 0; k < batch.job.groups.count; ++k) {
    const GroupRef<Real> group = batch[k];
    const Moments& moments = all[group.index];
    const double square = pinned(moments.deviation * moments.deviation);
    const bool is_tiny = pinned(square + batch.job.epsilon) < as_double(R::tiny) &&
                         beyond(as_double(R::largest_to_scale_up), moments.mean);
    group.scale = beyond(square, as_double(R::huge)) ? R::down : is_tiny ? R::up : 1;
    const double scale = as_double(group.scale), mean = pinned(moments.mean * scale);
    const double deviation = pinned(moments.deviation * scale);
    group.minus_pivot = -pinned(static_cast<Real>(mean));
    const double offset = pinned(mean + as_double(group.minus_pivot));
    group.set_in_double(pinned(offset + pinned(moments.mean_low * scale)),
                        pinned(deviation * deviation));
  }
}

template <class Real>
void export_gradient_sums(const GroupBatch<Real>& batch, Moments* moments, GradientSums* sums) {
  import_moments(batch, moments, sums);
  batch.find_gradient_means();
  for (Index k = 0; k < batch.job.groups.count; ++k) {
    const GroupRef<Real> group = batch[k];
    const double to_sum = quotient(static_cast<double>(batch.job.width), as_double(group.gain));
    sums[group.index] = {as_double(group.gradient_mean) * to_sum,
                         -as_double(group.minus_projection) * to_sum};
  }
}

template <class Real>
void import_gradient_sums(const GroupBatch<Real>& batch, Moments* moments, GradientSums* sums) {
  using R = Range<Real>;
  import_moments(batch, moments, sums);
  // Whether dy has room for a gain shows only in this shard's own sums.
  bool steep = false;
  Real rstd[std::size_t{Stats<Real>::capacity}];
  for (Index k = 0; k < batch.job.groups.count; ++k)
    steep |= beyond(rstd[k] = batch[k].factor, R::steep);
  if (steep) batch.find_gradient_means();
  for (Index k = 0; k < batch.job.groups.count; ++k) {
    const GroupRef<Real> group = batch[k];
    const double mean = quotient(sums[group.index].gradient, moments[group.index].count);
    const double projection = quotient(sums[group.index].projection, moments[group.index].count);
    if (!beyond(rstd[k], R::steep)) group.gain = 1;
    const double room = quotient(as_double(R::huge), as_double(group.gain));
    if (beyond(mean, room) || beyond(projection, room)) group.gain = R::gain_down;
    group.gradient_mean = static_cast<Real>(pinned(mean * as_double(group.gain)));
    group.minus_projection = static_cast<Real>(pinned(-projection * as_double(group.gain)));
    group.divide_out_gain(rstd[k]);
  }
}
NORMKIT_END_DETAIL
