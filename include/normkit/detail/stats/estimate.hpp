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
NORMKIT_INLINE Estimate<V> estimate(const Job<Real>& job, V squares, V values) {
  V huge = V::broadcast(Range<Real>::huge);
  V square = squares * V::broadcast(job.inverse_count);
  V offset = values * V::broadcast(job.inverse_count);
  V spread =
      (Centred ? square - offset * offset : square) + V::broadcast(static_cast<Real>(job.epsilon));
  unsigned out_of_range = spread.beyond(huge) | V::broadcast(Range<Real>::tiny).beyond(spread);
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
template <bool Centred, class Real, class V>
NORMKIT_INLINE unsigned estimate_gradient_means(const Job<Real>& job, V& products, V& values) {
  V huge = V::broadcast(Range<Real>::huge);
  products = -products * V::broadcast(job.inverse_count);
  values = values * V::broadcast(job.inverse_count);
  return products.beyond(huge) | (Centred ? values.beyond(huge) : 0);
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
