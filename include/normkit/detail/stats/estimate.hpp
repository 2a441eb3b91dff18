// The first attempt: from sums or saved statistics to coefficients, a group in each lane.
#ifndef NORMKIT_STATS_ESTIMATE
#define NORMKIT_STATS_ESTIMATE
#include "normkit/detail/simd/block.hpp"
#include "normkit/detail/stats/stats.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/stats/estimate.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Real> struct Estimate {
  Vector<Real> slope, shift, offset;
  unsigned off_centre, out_of_range;  // a bit for each lane
};

template <bool Centred, class Real> NORMKIT_INLINE Estimate<Real> estimate(const Job<Real>& job,
                                                                           Vector<Real> squares,
                                                                           Vector<Real> values) {
  using V = Vector<Real>;
  V tiny = V::broadcast(Range<Real>::tiny);
  V huge = V::broadcast(Range<Real>::huge);
  V inverse_count = V::broadcast(job.inverse_count);
  V square = squares * inverse_count;
  V offset = values * inverse_count;
  V variance = square;
  unsigned off_centre = 0, out_of_range = 0;
  if constexpr (Centred) {
    V offset_squared = offset * offset;
    variance = square - offset_squared;
    out_of_range = square.beyond(huge);
    // Where the squares underflow, only the second test finds a constant group.
    off_centre = ~out_of_range & ((offset_squared * V::broadcast(job.centring)).beyond(square) |
                                  (tiny.beyond(square) & offset.beyond(square)));
  }
  V spread = variance + V::broadcast(static_cast<Real>(job.epsilon));
  out_of_range |= spread.beyond(huge) | tiny.beyond(spread);
  V rstd = V::broadcast(1) / spread.root();
  return {rstd, -offset * rstd, offset, off_centre, out_of_range};
}

// The saved statistics of the groups from k on.
template <class Real>
NORMKIT_INLINE Vector<Real> load_saved(const Real* from, const GroupRange& groups, Index k) {
  const auto count = static_cast<int>(lesser<Index>(groups.count - k, Vector<Real>::lanes));
  if (groups.stride == 1) return Block<Real>::load(from + groups[k], count).low;
  Real gathered[std::size_t{Vector<Real>::lanes}] = {};
  for (int i = 0; i < count; ++i) gathered[i] = from[groups[k + i]];
  return Vector<Real>::load(gathered);
}

template <class Real>
NORMKIT_INLINE void save(Vector<Real> values, Real* to, const GroupRange& groups, Index k) {
  constexpr int lanes = Vector<Real>::lanes;
  if (groups.stride == 1 && k + lanes <= groups.count) return values.store(to + groups[k]);
  Real each[std::size_t{lanes}];
  values.store(each);
  for (int i = 0; i < lanes && k + i < groups.count; ++i) to[groups[k + i]] = each[i];
}

// A bit for each lane from k on that is one of `count` groups.
template <class Real> NORMKIT_INLINE unsigned lanes_in_use(Index k, Index count) {
  return (1U << lesser<Index>(count - k, Vector<Real>::lanes)) - 1;
}

// From the sums of d. A forward also saves the statistics.
template <bool Centred, class Real, class S>
NORMKIT_NOINLINE Doubts<S> estimate_stats(const Job<Real>& job, S& stats,
                                          const GroupRange& groups) {
  using V = Vector<Real>;
  Doubts<S> doubts{};
  for (Index k = 0; k < groups.count; k += V::lanes) {
    Estimate<Real> e = estimate<Centred>(job, V::load(stats.sum(term::products) + k),
                                         V::load(stats.sum(term::values) + k));
    e.slope.store(stats.of[coefficient::slope] + k);
    if constexpr (Centred) e.shift.store(stats.of[coefficient::shift] + k);
    if constexpr (!S::ordinary) {
      e.slope.store(stats.of[coefficient::factor] + k);
      e.out_of_range |=
          (V::load(stats.of[coefficient::scale] + k) - V::broadcast(1)).beyond(V::broadcast(0));
    }
    if (!job.backward && job.rstd != nullptr) save(e.slope, job.rstd, groups, k);
    if (Centred && !job.backward && job.mean != nullptr) {
      save(e.offset - V::load(stats.of[coefficient::minus_pivot] + k), job.mean, groups, k);
    }
    doubts.off_centre.add(k, e.off_centre & lanes_in_use<Real>(k, groups.count));
    doubts.out_of_range.add(k, e.out_of_range & lanes_in_use<Real>(k, groups.count));
  }
  return doubts;
}

// A saved mean is one float, so it serves only where a pivot of 0 would have. Returns the groups
// that must be measured after all.
template <bool Centred, class Real, class S>
NORMKIT_INLINE Marks<S> adopt_saved_stats(const Job<Real>& job, S& stats,
                                          const GroupRange& groups) {
  using V = Vector<Real>;
  Marks<S> refused{};
  for (Index k = 0; k < groups.count; k += V::lanes) {
    V rstd = load_saved(job.rstd, groups, k);
    rstd.store(stats.of[coefficient::slope] + k);
    if constexpr (!S::ordinary) rstd.store(stats.of[coefficient::factor] + k);
    unsigned doubts = rstd.beyond(V::broadcast(Range<Real>::rstd_of_tiny)) |
                      V::broadcast(Range<Real>::rstd_of_huge).beyond(rstd);
    if constexpr (Centred) {
      V shift = -load_saved(job.mean, groups, k) * rstd;
      shift.store(stats.of[coefficient::shift] + k);
      doubts |= (shift * shift * V::broadcast(job.centring - 1)).beyond(V::broadcast(1));
    }
    refused.add(k, doubts & lanes_in_use<Real>(k, groups.count));
  }
  return refused;
}

// From the sums of g. Returns the groups whose sums are too large.
template <bool Centred, class Real, class S>
NORMKIT_INLINE Marks<S> estimate_gradient_means(const Job<Real>& job, S& stats, Index count) {
  using V = Vector<Real>;
  V huge = V::broadcast(Range<Real>::huge);
  V inverse_count = V::broadcast(job.inverse_count);
  Marks<S> large{};
  for (Index k = 0; k < count; k += V::lanes) {
    V minus_projection = V::load(stats.sum(term::products) + k) * -inverse_count;
    minus_projection.store(stats.of[coefficient::minus_projection] + k);
    unsigned doubts = minus_projection.beyond(huge);
    if constexpr (Centred) {
      V mean = V::load(stats.sum(term::values) + k) * inverse_count;
      mean.store(stats.of[coefficient::gradient_mean] + k);
      doubts |= mean.beyond(huge);
    }
    large.add(k, doubts & lanes_in_use<Real>(k, count));
  }
  return large;
}

// The groups whose rstd is so large that dy needs a gain.
template <class Real, class S> NORMKIT_INLINE Marks<S> steep_groups(const S& stats, Index count) {
  using V = Vector<Real>;
  Marks<S> steep{};
  for (Index k = 0; k < count; k += V::lanes) {
    V rstd = V::load(stats.of[S::ordinary ? coefficient::slope : coefficient::factor] + k);
    steep.add(k, rstd.beyond(V::broadcast(Range<Real>::steep)) & lanes_in_use<Real>(k, count));
  }
  return steep;
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
