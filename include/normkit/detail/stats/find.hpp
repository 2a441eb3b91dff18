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
// Lanes beyond the groups get 0, as do all where nothing was saved.
template <class Real>
NORMKIT_INLINE void restore(const Real* from, Real* lanes, const GroupRange& groups) {
  using B = Block<Real>;
  const bool is_dense = from != nullptr && groups.stride == 1;
  for (Index k = 0; k < groups.count; k += B::lanes) {
    const auto count = static_cast<int>(lesser<Index>(groups.count - k, B::lanes));
    (is_dense ? B::load(from + groups[k], count) : B::broadcast(0)).store(lanes + k);
  }
  for (Index k = 0; from != nullptr && !is_dense && k < groups.count; ++k)
    lanes[k] = from[groups[k]];
}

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
    Real& minus_pivot = stats.of[coefficient::minus_pivot][k];
    const Real offset = mean_of(job, stats, term::values, k);
    if (doubts.out_of_range[k] ||
        !is_last_move(mean_of(job, stats, term::products, k), offset, minus_pivot)) {
      set_in_double(job, stats, k, groups[k], as_double(offset), variance_of(job, stats, k));
    } else {
      move_pivot(minus_pivot, offset);
      stats.of[coefficient::shift][k] = 0;
    }
  }
}

// A saved mean is one float, so it serves only where a pivot of 0 would have. Returns the groups
// that must be measured after all.
template <class Real>
NORMKIT_NOINLINE Marks adopt_saved_stats(const Job<Real>& job, Stats<Real>& stats,
                                         const GroupRange& groups, Real largest_rstd) {
  using V = Vector<Real>;
  Marks refused{};
  restore(job.mean, stats.of[coefficient::shift], groups);
  restore(job.rstd, stats.of[coefficient::slope], groups);
  for (Index k = 0; k < groups.count; k += V::lanes) {
    V rstd = V::load(stats.of[coefficient::slope] + k);
    V shift = -V::load(stats.of[coefficient::shift] + k) * rstd;
    const unsigned doubts =
        rstd.beyond(V::broadcast(largest_rstd)) |
        V::broadcast(Range<Real>::rstd_of_huge).beyond(rstd) |
        (shift * shift * V::broadcast(job.centring - 1)).beyond(V::broadcast(1));
    refused.add(k, doubts & lanes_in_use<Real>(k, groups.count));
    rstd.store(stats.of[coefficient::factor] + k);
    shift.store(stats.of[coefficient::shift] + k);
    (-V::broadcast(0)).store(stats.of[coefficient::minus_pivot] + k);
  }
  return refused;
}

// The groups start with scale 1 and pivot 0. A saved mean that is refused is still the best pivot.
template <class Real> void find_stats(const Job<Real>& job, Stats<Real>& stats,
                                      const GroupRange& groups, Summation measure) {
  if (!job.backward || job.rstd == nullptr) return measure_stats(job, stats, groups, measure);
  const Marks refused = adopt_saved_stats(job, stats, groups, Range<Real>::rstd_of_tiny);
  if (NORMKIT_LIKELY(!refused.any())) return;
  const Stats<Real> adopted = stats;
  for (Index k = 0; job.mean != nullptr && k < groups.count; ++k)
    stats.of[coefficient::minus_pivot][k] = -job.mean[groups[k]];
  measure_stats(job, stats, groups, measure);
  for (Index k = 0; k < groups.count; ++k) {
    for (int which = 0; !refused[k] && which < coefficient::all; ++which)
      stats.of[which][k] = adopted.of[which][k];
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
