// The coefficients of any groups: a first attempt, then as many more passes as a doubt needs.
#pragma once

#include "normkit/detail/stats/estimate.hpp"
#include "normkit/detail/stats/second_attempt.hpp"

NORMKIT_BEGIN_DETAIL
// One backend's functions from estimate.hpp.
template <class Real> struct Estimators {
  void (*reset)(Stats<Real>&, Index count);
  Doubts (*estimate_stats)(const Job<Real>&, Stats<Real>&);
  Marks (*adopt_saved_stats)(const Job<Real>&, Stats<Real>&, Real largest_rstd);
  Marks (*estimate_gradients)(const Job<Real>&, Stats<Real>&);
};

// Groups that wait for their coefficients. They start with scale 1 and pivot 0.
template <class Real> struct GroupBatch {
  Stats<Real>& stats;
  const Job<Real>& job;
  const Estimators<Real>& kernels;
  // Makes one pass over the groups, with their current coefficients, and sets their sums.
  void (*sum)(void* traversal, Pass);
  void* traversal;
  mutable Marks clamped{};

  // Whoever takes a group may change any of its coefficients.
  NORMKIT_HOT GroupRef<Real> operator[](Index k) const {
    stats.are_plain = false;
    auto& of = stats.of;
    return {job,      job.groups[k], of[0][k], of[1][k], of[2][k],
            of[3][k], of[4][k],      of[5][k], of[6][k], of[7][k]};
  }

  // Measures again while that helps.
  NORMKIT_NOINLINE void measure() const {
    for (int pass = 0, changed = 1; changed > 0; ++pass) {
      sum(traversal, Pass::measure);
      const auto [off_centre, out_of_range] = kernels.estimate_stats(job, stats);
      if (NORMKIT_LIKELY(!off_centre.any() && !out_of_range.any())) return;
      changed = 0;
      for (Index k = 0; pass < tuning::most_extra_passes && k < job.groups.count; ++k) {
        const bool is_off = off_centre[k], is_out = out_of_range[k];
        if (!is_off && !is_out) continue;
        const GroupRef<Real> group = (*this)[k];
        if (is_off && group.recentre(is_out)) ++changed;
        if (is_out && group.rescale()) ++changed;
      }
      for (Index k = 0; changed == 0 && k < job.groups.count; ++k) {
        if ((off_centre[k] || out_of_range[k]) && (*this)[k].accept(out_of_range[k]))
          clamped.add(k, 1);
      }
    }
  }

  // For a backward. A saved mean that is refused is still the best pivot.
  void adopt_or_measure() const {
    clamped = {};
    if (job.rstd == nullptr) return measure();
    const Marks refused = kernels.adopt_saved_stats(job, stats, job.largest_rstd);
    if (NORMKIT_LIKELY(!refused.any())) return;
    Real adopted[coefficient::shift + 1][std::size_t{Stats<Real>::capacity}];
    std::memcpy(adopted, stats.of, sizeof adopted);
    for (Index k = 0; job.mean != nullptr && k < job.groups.count; ++k)
      (*this)[k].minus_pivot = -job.mean[job.groups[k]];
    measure();
    for (Index k = 0; k < job.groups.count; ++k) {
      if (refused[k]) continue;
      const GroupRef<Real> group = (*this)[k];
      group.factor = group.slope = adopted[coefficient::slope][k];
      group.shift = adopted[coefficient::shift][k];
      group.minus_pivot = -pinned(Real{0}), group.scale = 1;
    }
  }

  // Sums g with a gain that keeps it in range. The means stay multiplied by that gain.
  void find_gradient_means() const {
    using R = Range<Real>;
    bool has_gains = false;
    for (Index k = 0; k < job.groups.count; ++k) {
      if (beyond(stats.of[coefficient::factor][k], R::steep))
        (*this)[k].gain = R::gain_up, has_gains = true;
    }
    for (int pass = 0; pass < 2; ++pass, has_gains = true) {
      sum(traversal, Pass::sum_gradients);
      const Marks too_large = kernels.estimate_gradients(job, stats);
      if (!too_large.any()) break;
      for (Index k = 0; pass == 0 && k < job.groups.count; ++k) {
        if (too_large[k]) (*this)[k].gain = R::gain_down;
      }
    }
    for (Index k = 0; clamped.any() && k < job.groups.count; ++k) {
      if (clamped[k]) (*this)[k].minus_projection = 0;  // its rstd is a constant
    }
    for (Index k = 0; has_gains && k < job.groups.count; ++k)
      (*this)[k].divide_out_gain((*this)[k].factor);
  }
};
NORMKIT_END_DETAIL
