// The first attempt: from sums or saved statistics to coefficients. V is a Lane for one row, or a
// Vector with a group in each lane. A doubt has a bit for each.
#ifndef NORMKIT_STATS_ESTIMATE
#define NORMKIT_STATS_ESTIMATE
#include "normkit/detail/simd/block.hpp"
#include "normkit/detail/stats/stats.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/stats/estimate.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class V> struct Estimate {
  V slope, shift, offset;
  unsigned off_centre, out_of_range;
};

// From the sums of d * d and d.
template <bool Centred, class Real, class V>
NORMKIT_HOT Estimate<V> estimate(const Job<Real>& job, V squares, V values) {
  V huge = V::broadcast(Range<Real>::huge);
  V square = squares * V::broadcast(job.inverse_count);
  V offset = values * V::broadcast(job.inverse_count);
  V spread =
      (Centred ? square - offset * offset : square) + V::broadcast(static_cast<Real>(job.epsilon));
  unsigned out_of_range = spread.beyond(huge) | V::broadcast(job.least_square).beyond(spread);
  // Equality counts, since the squares of a constant group may have underflowed to 0.
  unsigned off_centre = Centred ? ~square.beyond(offset * V::broadcast(job.centring) * offset) &
                                      ((1U << V::lanes) - 1)
                                : 0;
  if (NORMKIT_UNLIKELY(off_centre != 0)) {
    out_of_range |= off_centre & square.beyond(huge);
    off_centre &= ~square.beyond(huge) & offset.beyond(V::broadcast(0));
  }
  V rstd = V::broadcast(1) / spread.root();
  return {rstd, -offset * rstd, offset, off_centre, out_of_range};
}

// Turns the sums of g * n and g into minus_projection and gradient_mean. Returns the groups whose
// sums are too large.
template <bool Centred = true, class Real, class V>
NORMKIT_HOT unsigned to_means(const Job<Real>& job, V& products, V& values) {
  V huge = V::broadcast(Range<Real>::huge);
  products = -products * V::broadcast(job.inverse_count);
  if constexpr (!Centred) return products.beyond(huge);
  values = values * V::broadcast(job.inverse_count);
  return products.beyond(huge) | values.beyond(huge);
}

template <class Real>
NORMKIT_NOINLINE void copy_to_groups(const Real* lanes, Real* to, const GroupRange& groups) {
  using V = Vector<Real>;
  Index k = 0;
  for (; is_tuned && groups.stride == 1 && k + V::lanes <= groups.count; k = opaque(k + V::lanes))
    V::load(lanes + k).store(to + groups.first + k);
  for (; k < groups.count; k = opaque(k + 1)) to[groups[k]] = lanes[k];
}

// One of the job's statistics, if it was asked for. A backward only reads them.
template <class Real>
NORMKIT_HOT void save(const Job<Real>& job, const Real* lanes, Real* to, const GroupRange& groups) {
  if (to != nullptr && !job.backward) copy_to_groups(lanes, to, groups);
}

// The groups' saved statistics in whole vectors, which may take a copy into `lanes`. Those beyond
// the groups get 0, as do all where nothing was saved.
template <class Real>
NORMKIT_NOINLINE const Real* restore(const Real* from, Real* lanes, const GroupRange& groups) {
  using B = Block<Real>;
  const bool is_dense = from != nullptr && groups.stride == 1;
  if (is_dense && groups.count % Vector<Real>::lanes == 0) return from + groups.first;
  for (Index k = 0; k < groups.count; k += B::lanes) {
    const int count = lanes_in<Real>(groups.count - k);
    (is_dense ? B::load(from + groups[k], count) : B::broadcast(0)).store(lanes + k);
  }
  for (Index k = 0; from != nullptr && !is_dense && k < groups.count; ++k)
    lanes[k] = from[groups[k]];
  return lanes;
}

// Gives groups the coefficients that change nothing, not even the sign of a zero.
template <class Real> void reset(Stats<Real>& stats, Index count) {
  using B = Block<Real>;
  stats.are_plain = true;
  for (Index k = 0; k < count; k += B::lanes) {
    for (auto& lanes : stats.of) B::broadcast(0).store(lanes + k);
    B::broadcast(1).store(stats.of[coefficient::scale] + k);
    B::broadcast(1).store(stats.of[coefficient::gain] + k);
    B::broadcast(-pinned(Real{0})).store(stats.of[coefficient::minus_pivot] + k);
  }
}

// A bit for each lane from k on that is one of the groups.
template <class Real> NORMKIT_HOT unsigned lanes_in_use(const Job<Real>& job, Index k) {
  return (1U << lesser<Index>(job.groups.count - k, Vector<Real>::lanes)) - 1;
}

// From the sums of d. A forward also saves the statistics. Groups that are not centred have left
// their sums of d at 0, so all norms share this and what follows.
template <class Real> Doubts estimate_stats(const Job<Real>& job, Stats<Real>& stats) {
  using V = Vector<Real>;
  Doubts doubts{};
  Real means[std::size_t{Stats<Real>::capacity}];
  for (Index k = 0; k < job.groups.count; k += V::lanes) {
    Estimate<V> e = estimate<true>(job, V::load(stats.sum(term::products) + k),
                                   V::load(stats.sum(term::values) + k));
    e.slope.store(stats.of[coefficient::slope] + k);
    e.slope.store(stats.of[coefficient::factor] + k);
    e.shift.store(stats.of[coefficient::shift] + k);
    (e.offset - V::load(stats.of[coefficient::minus_pivot] + k)).store(means + k);
    V scale = V::load(stats.of[coefficient::scale] + k);
    e.out_of_range |= (scale - V::broadcast(1)).beyond(V::broadcast(0));
    doubts.off_centre.add(k, e.off_centre & lanes_in_use(job, k));
    doubts.out_of_range.add(k, e.out_of_range & lanes_in_use(job, k));
  }
  save(job, stats.of[coefficient::slope], job.rstd, job.groups);
  save(job, means, job.mean, job.groups);
  return doubts;
}

// A saved mean is one float, so it serves only where a pivot of 0 would have. Returns the groups
// that must be measured after all.
template <class Real> NORMKIT_NOINLINE Marks adopt_saved_stats(const Job<Real>& job,
                                                               Stats<Real>& stats,
                                                               Real largest_rstd) {
  using V = Vector<Real>;
  Marks refused{};
  const Real* const means = restore(job.mean, stats.of[coefficient::shift], job.groups);
  const Real* const rstds = restore(job.rstd, stats.of[coefficient::slope], job.groups);
  V closeness = V::broadcast(job.centring - 1);
  for (Index k = 0, count = job.groups.count; k < count; k += V::lanes) {
    V rstd = V::load(rstds + k);
    V shift = -V::load(means + k) * rstd;
    const unsigned doubts = rstd.beyond(V::broadcast(largest_rstd)) |
                            V::broadcast(Range<Real>::rstd_of_huge).beyond(rstd) |
                            (shift * shift * closeness).beyond(V::broadcast(1));
    if (doubts != 0) refused.add(k, doubts & lanes_in_use(job, k));
    rstd.store(stats.of[coefficient::slope] + k);
    rstd.store(stats.of[coefficient::factor] + k);
    shift.store(stats.of[coefficient::shift] + k);
    (-V::broadcast(0)).store(stats.of[coefficient::minus_pivot] + k);
  }
  return refused;
}

// From the sums of g. Returns the groups whose sums are too large.
template <class Real> Marks estimate_gradients(const Job<Real>& job, Stats<Real>& stats) {
  Marks too_large{};
  for (Index k = 0; k < job.groups.count; k += Vector<Real>::lanes) {
    auto products = Vector<Real>::load(stats.sum(term::products) + k);
    auto values = Vector<Real>::load(stats.sum(term::values) + k);
    too_large.add(k, to_means(job, products, values) & lanes_in_use(job, k));
    products.store(stats.of[coefficient::minus_projection] + k);
    values.store(stats.of[coefficient::gradient_mean] + k);
  }
  return too_large;
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
