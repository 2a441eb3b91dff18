// The halves of a sharded norm. Each takes the place of finding the coefficients of a batch.
#pragma once

#include "normkit/detail/stats/find.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> void export_moments(const GroupBatch<Real>& batch, const Shard<Real>& shard) {
  const Job<Real>& job = batch.job;
  Stats<Real>& stats = batch.stats;
  batch.measure_groups();
  for (Index k = 0; k < batch.groups.count; ++k) {
    const double scale = as_double(stats.of[coefficient::scale][k]);
    Moments& moments = shard.moments[batch.groups[k]];
    moments.count = static_cast<double>(job.width);
    set_mean(moments, quotient(-as_double(stats.of[coefficient::minus_pivot][k]), scale),
             quotient(as_double(mean_of(job, stats, term::values, k)), scale));
    moments.deviation = quotient(std::sqrt(variance_of(job, stats, k)), scale);
  }
}

template <class Real> void import_moments(const GroupBatch<Real>& batch, const Shard<Real>& shard) {
  using R = Range<Real>;
  for (Index k = 0; k < batch.groups.count; ++k) {
    const Moments& moments = shard.moments[batch.groups[k]];
    const double square = pinned(moments.deviation * moments.deviation);
    Real scale = 1;
    if (beyond(square, as_double(R::huge))) {
      scale = R::down;
    } else if (pinned(square + batch.job.epsilon) < as_double(R::tiny) &&
               beyond(as_double(R::largest_to_scale_up), moments.mean)) {
      scale = R::up;
    }
    const double mean = pinned(moments.mean * as_double(scale));
    const double deviation = pinned(moments.deviation * as_double(scale));
    const Real pivot = pinned(static_cast<Real>(mean));
    const double offset =
        pinned(pinned(mean - as_double(pivot)) + pinned(moments.mean_low * as_double(scale)));
    batch.stats.of[coefficient::scale][k] = scale;
    batch.stats.of[coefficient::minus_pivot][k] = -pivot;
    set_in_double(batch.job, batch.stats, k, batch.groups[k], offset,
                  pinned(deviation * deviation));
  }
}

template <class Real>
void export_gradient_sums(const GroupBatch<Real>& batch, const Shard<Real>& shard) {
  Stats<Real>& stats = batch.stats;
  import_moments(batch, shard);
  batch.sum_groups();
  for (Index k = 0; k < batch.groups.count; ++k) {
    const double to_sum =
        quotient(static_cast<double>(batch.job.width), as_double(stats.of[coefficient::gain][k]));
    shard.sums[batch.groups[k]] = {as_double(stats.of[coefficient::gradient_mean][k]) * to_sum,
                                   -as_double(stats.of[coefficient::minus_projection][k]) * to_sum};
  }
}

template <class Real>
void import_gradient_sums(const GroupBatch<Real>& batch, const Shard<Real>& shard) {
  using R = Range<Real>;
  Stats<Real>& stats = batch.stats;
  import_moments(batch, shard);
  // Whether dy has room for a gain shows only in this shard's own sums.
  bool steep = false;
  for (Index k = 0; k < batch.groups.count; ++k) {
    steep = steep || beyond(stats.of[coefficient::factor][k], R::steep);
  }
  Real rstd[std::size_t{Stats<Real>::capacity}];
  std::memcpy(rstd, stats.of[coefficient::factor], sizeof rstd);
  if (steep) batch.sum_groups();
  for (Index k = 0; k < batch.groups.count; ++k) {
    const double count = shard.moments[batch.groups[k]].count;
    const GradientSums& sums = shard.sums[batch.groups[k]];
    const double mean = quotient(sums.gradient, count);
    const double projection = quotient(sums.projection, count);
    Real& gain = stats.of[coefficient::gain][k];
    if (!beyond(rstd[k], R::steep)) gain = 1;
    const double room = quotient(as_double(R::huge), as_double(gain));
    if (beyond(mean, room) || beyond(projection, room)) gain = R::gain_down;
    stats.of[coefficient::gradient_mean][k] = static_cast<Real>(pinned(mean * as_double(gain)));
    stats.of[coefficient::minus_projection][k] =
        static_cast<Real>(pinned(-projection * as_double(gain)));
    stats.of[coefficient::factor][k] = rstd[k];
    divide_out_gain(stats, k);
  }
}
NORMKIT_END_DETAIL
