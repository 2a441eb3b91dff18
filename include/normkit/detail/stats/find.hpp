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
  void (*find_stats)(const Job<Real>&, Stats<Real>&, const GroupRange&, Summation);
  void (*find_gradient_means)(const Job<Real>&, Stats<Real>&, Index count, Summation);
  Summation measure, sum_gradients;

  void measure_groups() const { find_stats(job, stats, groups, measure); }
  void sum_groups() const { find_gradient_means(job, stats, groups.count, sum_gradients); }
};

template <class Real> void save(const Real* lanes, Real* to, const GroupRange& groups) {
  for (Index k = 0; to != nullptr && k < groups.count; ++k) to[groups[k]] = lanes[k];
}
template <class Real> void restore(const Real* from, Real* lanes, const GroupRange& groups) {
  for (Index k = 0; from != nullptr && k < groups.count; ++k) lanes[k] = from[groups[k]];
}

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

// A bit for each lane from k on that is one of `count` groups.
template <class Real> NORMKIT_INLINE unsigned lanes_in_use(Index k, Index count) {
  return (1U << lesser<Index>(count - k, Vector<Real>::lanes)) - 1;
}

// From the sums of d. A forward also saves the statistics. Groups that are not centred have left
// their sums of d at 0, so all norms share this and what follows.
template <class Real> NORMKIT_INLINE Doubts estimate_stats(const Job<Real>& job, Stats<Real>& stats,
                                                           const GroupRange& groups) {
  using V = Vector<Real>;
  Doubts doubts{};
  Real means[std::size_t{Stats<Real>::capacity}];
  for (Index k = 0; k < groups.count; k += V::lanes) {
    Estimate<V> e = estimate<true>(job, V::load(stats.sum(term::products) + k),
                                   V::load(stats.sum(term::values) + k));
    e.slope.store(stats.of[coefficient::slope] + k);
    e.slope.store(stats.of[coefficient::factor] + k);
    e.shift.store(stats.of[coefficient::shift] + k);
    (e.offset - V::load(stats.of[coefficient::minus_pivot] + k)).store(means + k);
    V scale = V::load(stats.of[coefficient::scale] + k);
    e.out_of_range |= (scale - V::broadcast(1)).beyond(V::broadcast(0));
    doubts.off_centre.add(k, e.off_centre & lanes_in_use<Real>(k, groups.count));
    doubts.out_of_range.add(k, e.out_of_range & lanes_in_use<Real>(k, groups.count));
  }
  if (!job.backward) save(stats.of[coefficient::slope], job.rstd, groups);
  if (!job.backward) save(means, job.mean, groups);
  return doubts;
}

// Measures again while that helps.
template <class Real> NORMKIT_NOINLINE void measure_stats(const Job<Real>& job, Stats<Real>& stats,
                                                          const GroupRange& groups,
                                                          Summation measure) {
  Doubts doubts;
  bool changed = true;
  for (int pass = 0; changed; ++pass) {
    measure.run(measure.context);
    doubts = estimate_stats(job, stats, groups);
    if (NORMKIT_LIKELY(!doubts.off_centre.any() && !doubts.out_of_range.any())) return;
    changed = pass < tuning::most_extra_passes && mend(job, stats, groups.count, doubts);
  }
  for (Index k = 0; k < groups.count; ++k) {
    if (!doubts.off_centre[k] && !doubts.out_of_range[k]) continue;
    set_in_double(job, stats, k, groups[k], as_double(mean_of(job, stats, term::values, k)),
                  variance_of(job, stats, k));
  }
}

// The groups start with scale 1 and pivot 0. A saved mean that is refused is still the best pivot.
template <class Real> void find_stats(const Job<Real>& job, Stats<Real>& stats,
                                      const GroupRange& groups, Summation measure) {
  using V = Vector<Real>;
  if (!job.backward || job.rstd == nullptr) return measure_stats(job, stats, groups, measure);
  Real means[std::size_t{Stats<Real>::capacity}] = {},
       rstds[std::size_t{Stats<Real>::capacity}] = {};
  restore(job.mean, means, groups);
  restore(job.rstd, rstds, groups);
  Marks refused{};
  for (Index k = 0; k < groups.count; k += V::lanes) {
    V rstd = V::load(rstds + k), shift;
    refused.add(k, adopt_saved<true>(job, V::load(means + k), rstd, shift) &
                       lanes_in_use<Real>(k, groups.count));
    rstd.store(stats.of[coefficient::slope] + k);
    rstd.store(stats.of[coefficient::factor] + k);
    shift.store(stats.of[coefficient::shift] + k);
  }
  if (NORMKIT_LIKELY(!refused.any())) return;
  for (Index k = 0; k < groups.count; ++k) stats.of[coefficient::minus_pivot][k] = -means[k];
  measure_stats(job, stats, groups, measure);
  for (Index k = 0; k < groups.count; ++k) {
    if (refused[k]) continue;
    stats.of[coefficient::slope][k] = stats.of[coefficient::factor][k] = rstds[k];
    stats.of[coefficient::shift][k] = pinned(-means[k] * rstds[k]);
    stats.of[coefficient::minus_pivot][k] = -pinned(Real{0});
    stats.of[coefficient::scale][k] = 1;
  }
}

// Sums g with a gain that keeps it in range. The means stay multiplied by that gain.
template <class Real>
void find_gradient_means(const Job<Real>& job, Stats<Real>& stats, Index count, Summation sum) {
  using V = Vector<Real>;
  Marks marks{};
  for (Index k = 0; k < count; k += V::lanes) {
    V rstd = V::load(stats.of[coefficient::factor] + k);
    marks.add(k, rstd.beyond(V::broadcast(Range<Real>::steep)) & lanes_in_use<Real>(k, count));
  }
  bool has_gains = false;
  for (int pass = 0; pass == 0 || (pass == 1 && marks.any()); ++pass) {
    has_gains = marks.any();
    for (Index k = 0; has_gains && k < count; ++k) {
      if (marks[k])
        stats.of[coefficient::gain][k] = pass == 0 ? Range<Real>::gain_up : Range<Real>::gain_down;
    }
    sum.run(sum.context);
    marks = {};
    for (Index k = 0; k < count; k += V::lanes) {
      V products = V::load(stats.sum(term::products) + k),
        values = V::load(stats.sum(term::values) + k);
      marks.add(
          k, estimate_gradient_means<true>(job, products, values) & lanes_in_use<Real>(k, count));
      products.store(stats.of[coefficient::minus_projection] + k);
      values.store(stats.of[coefficient::gradient_mean] + k);
    }
  }
  for (Index k = 0; has_gains && k < count; ++k) divide_out_gain(stats, k);
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
