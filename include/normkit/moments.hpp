// What the shards of a row exchange. Both types are trivially copyable, and all zeros is the value
// of an empty shard.
#pragma once

#include <cmath>

#include "normkit/detail/base/bits.hpp"

namespace normkit {

/// The statistics of part of a group. RMSNorm leaves the mean at 0.
struct Moments {
  double count;
  double mean;
  double mean_low;   ///< what rounding took from `mean`
  double deviation;  ///< the root of the biased variance, which cannot overflow as a variance could
};

/// The backward's sums over part of a group, with g = dy * weight and n the normalized value.
struct GradientSums {
  double gradient;    ///< the sum of g
  double projection;  ///< the sum of g * n
};

namespace detail {
inline namespace NORMKIT_BUILD {

// Knuth's exact sum of two doubles.
inline void set_mean(Moments& moments, double a, double b) {
  moments.mean = pinned(a + b);
  const double from_b = pinned(moments.mean - a);
  moments.mean_low = pinned(pinned(a - pinned(moments.mean - from_b)) + pinned(b - from_b));
}

}  // namespace NORMKIT_BUILD
}  // namespace detail

inline namespace NORMKIT_BUILD {

/// The moments of two parts together. Swapping the arguments changes no bit.
inline Moments merge(const Moments& a, const Moments& b) {
  using detail::pinned;
  // The mean moves from that of the larger part, so that the step's error is small beside the
  // spread.
  const bool a_leads = a.count != b.count ? a.count > b.count
                       : a.mean != b.mean ? a.mean > b.mean
                                          : a.mean_low > b.mean_low;
  const Moments& larger = a_leads ? a : b;
  const Moments& smaller = a_leads ? b : a;
  if (smaller.count == 0) return larger;

  Moments both{a.count + b.count, 0, 0, 0};
  const double larger_share = detail::quotient(larger.count, both.count);
  const double smaller_share = detail::quotient(smaller.count, both.count);
  // Halved, because the gap between two finite means may overflow.
  const double half_gap = pinned(pinned(pinned(smaller.mean / 2) - pinned(larger.mean / 2)) +
                                 pinned(pinned(smaller.mean_low - larger.mean_low) / 2));
  detail::set_mean(both, larger.mean,
                   pinned(larger.mean_low + pinned(half_gap * pinned(2 * smaller_share))));

  const double parts[] = {
      pinned(larger.deviation * pinned(std::sqrt(larger_share))),
      pinned(smaller.deviation * pinned(std::sqrt(smaller_share))),
      pinned(half_gap * pinned(std::sqrt(pinned(larger_share * pinned(4 * smaller_share)))))};
  double unit = 0;
  for (const double part : parts) unit = detail::beyond(part, unit) ? std::fabs(part) : unit;
  if (!detail::beyond(unit, 0.0)) return both;
  double squares[3];
  for (int k = 0; k < 3; ++k) {
    const double ratio = detail::quotient(parts[k], unit);
    squares[k] = pinned(ratio * ratio);
  }
  both.deviation = unit * pinned(std::sqrt(pinned(pinned(squares[0] + squares[1]) + squares[2])));
  return both;
}

inline GradientSums merge(const GradientSums& a, const GradientSums& b) {
  return {a.gradient + b.gradient, a.projection + b.projection};
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit
