// The coefficients of any groups: a first attempt, then as many more passes as a doubt needs.
#ifndef NORMKIT_STATS_FIND
#define NORMKIT_STATS_FIND
#include "normkit/detail/stats/estimate.hpp"
#include "normkit/detail/stats/second_attempt.hpp"
#include "normkit/moments.hpp"

NORMKIT_BEGIN_DETAIL
// Groups that wait for their coefficients, with a backend's functions below and a traversal's
// passes.
template <class Real> struct GroupBatch {
  const Job<Real>& job;
  Stats<Real>& stats;
  const GroupRange& groups;
  bool (*find_stats)(const Job<Real>&, Stats<Real>&, const GroupRange&, Summation);
  void (*find_gradient_means)(const Job<Real>&, Stats<Real>&, Index count, Summation);
  Summation measure, sum_gradients;

  void measure_groups() const { find_stats(job, stats, groups, measure); }
  void sum_groups() const { find_gradient_means(job, stats, groups.count, sum_gradients); }
};

// One half of a norm whose groups span shards. `exchange` is null in any other call.
template <class Real> struct Shard {
  void (*exchange)(const GroupBatch<Real>&, const Shard&);
  Moments* moments;
  GradientSums* sums;
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/stats/find.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Gives groups the coefficients that change nothing, not even the sign of a zero.
template <class Real> void reset(Stats<Real>& stats, Index count) {
  using B = Block<Real>;
  for (Index k = 0; k < count; k += B::lanes) {
    for (auto& lanes : stats.of) B::broadcast(0).store(lanes + k);
    B::broadcast(1).store(stats.of[coefficient::scale] + k);
    B::broadcast(1).store(stats.of[coefficient::gain] + k);
    B::broadcast(-pinned(Real{0})).store(stats.of[coefficient::minus_pivot] + k);
  }
}

// Measures again while that helps. Returns false for a batch of rows that are not all ordinary.
template <bool Centred, class Real, class S>
NORMKIT_NOINLINE bool refine_stats(const Job<Real>& job, S& stats, const GroupRange& groups,
                                   Summation measure, Doubts<S> doubts) {
  for (int pass = 0; doubts.any(); ++pass) {
    if (S::ordinary && doubts.out_of_range.any()) return false;
    bool changed = false;
    for (Index k = 0; pass < tuning::most_extra_passes && k < groups.count; ++k) {
      if (Centred && doubts.off_centre[k]) changed |= move_pivot(job, stats, k);
      if constexpr (!S::ordinary) changed |= doubts.out_of_range[k] && rescale(job, stats, k);
    }
    if (!changed) break;
    measure.run(measure.context);
    doubts = estimate_stats<Centred>(job, stats, groups);
  }
  if constexpr (!S::ordinary) {
    for (Index k = 0; k < groups.count; ++k) {
      if (!doubts.off_centre[k] && !doubts.out_of_range[k]) continue;
      set_in_double(job, stats, k, groups[k], as_double(mean_of(job, stats, term::values, k)),
                    variance_of(job, stats, k));
    }
  }
  return !S::ordinary || !doubts.any();
}

template <bool Centred, class Real, class S>
NORMKIT_INLINE bool measure_stats(const Job<Real>& job, S& stats, const GroupRange& groups,
                                  Summation measure) {
  measure.run(measure.context);
  const Doubts<S> doubts = estimate_stats<Centred>(job, stats, groups);
  return NORMKIT_LIKELY(!doubts.any()) ||
         refine_stats<Centred>(job, stats, groups, measure, doubts);
}

// A saved mean that was refused is still the best pivot. The other groups keep what they adopted.
template <bool Centred, class Real, class S>
NORMKIT_NOINLINE bool measure_refused(const Job<Real>& job, S& stats, const GroupRange& groups,
                                      Summation measure, Marks<S> refused) {
  const S adopted = stats;
  for (Index k = 0; Centred && k < groups.count; ++k) {
    stats.of[coefficient::minus_pivot][k] = -job.mean[groups[k]];
  }
  const bool found = measure_stats<Centred>(job, stats, groups, measure);
  for (Index k = 0; k < groups.count; ++k) {
    for (std::size_t which = 0; !refused[k] && which < std::extent_v<decltype(stats.of)>; ++which) {
      stats.of[which][k] = adopted.of[which][k];
    }
  }
  return found;
}

// The groups start with scale 1 and pivot 0. Returns what refine_stats does.
template <bool Centred, class Real, class S>
bool find_stats(const Job<Real>& job, S& stats, const GroupRange& groups, Summation measure) {
  const bool saved = job.backward && job.rstd != nullptr && (!Centred || job.mean != nullptr);
  if (!saved) return measure_stats<Centred>(job, stats, groups, measure);
  const Marks<S> refused = adopt_saved_stats<Centred>(job, stats, groups);
  return !refused.any() || measure_refused<Centred>(job, stats, groups, measure, refused);
}

// Sums g with a gain that keeps it in range. The means stay multiplied by that gain.
template <bool Centred, class Real>
void find_gradient_means(const Job<Real>& job, Stats<Real>& stats, Index count, Summation sum) {
  Marks<Stats<Real>> marks = steep_groups<Real>(stats, count);
  bool has_gains = false;
  for (int pass = 0; pass == 0 || (pass == 1 && marks.any()); ++pass) {
    has_gains = marks.any();
    for (Index k = 0; has_gains && k < count; ++k) {
      if (marks[k])
        stats.of[coefficient::gain][k] = pass == 0 ? Range<Real>::gain_up : Range<Real>::gain_down;
    }
    sum.run(sum.context);
    marks = estimate_gradient_means<Centred>(job, stats, count);
  }
  for (Index k = 0; has_gains && k < count; ++k) divide_out_gain(stats, k);
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
