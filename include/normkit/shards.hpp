// LayerNorm and RMSNorm over groups that are split across devices or machines.
// Every shard measures its part, the caller merges the results, and every shard applies them.
#pragma once

#include "normkit/detail/call/shards.hpp"
#include "normkit/moments.hpp"
#include "normkit/normkit.hpp"

namespace normkit {
inline namespace NORMKIT_BUILD {

/// Writes one Moments for each group of the shard x. x may be a fused source, whose sum is not yet
/// stored. Options: on, part.
template <class T, int First, int Last, class X, class Results, class... Options>
void partial_moments(const LayerNorm<T, First, Last>& norm, X&& x, Results&& moments,
                     Options&&... options) {
  static_assert(detail::Lifetimes<X, Results, Options...>::hold);
  detail::measure_shard<detail::Family::layer, T>(settings_of(norm), x, moments, options...);
}

template <class T, int First, int Last, class X, class Results, class... Options>
void partial_moments(const RMSNorm<T, First, Last>& norm, X&& x, Results&& moments,
                     Options&&... options) {
  static_assert(detail::Lifetimes<X, Results, Options...>::hold);
  detail::measure_shard<detail::Family::rms, T>(settings_of(norm), x, moments, options...);
}

/// Writes one GradientSums for each group of the shard, given the merged moments. Options: on,
/// part.
template <class T, int First, int Last, class Dy, class X, class Weight, class Given, class Results,
          class... Options>
void partial_sums(const LayerNormBackward<T, First, Last>& grad, Dy&& dy, X&& x, Weight&& weight,
                  Given&& moments, Results&& sums, Options&&... options) {
  static_assert(detail::Lifetimes<Dy, X, Weight, Given, Results, Options...>::hold);
  detail::sum_shard<detail::Family::layer, T>(settings_of(grad), dy, x, weight, moments, sums,
                                              options...);
}

template <class T, int First, int Last, class Dy, class X, class Weight, class Given, class Results,
          class... Options>
void partial_sums(const RMSNormBackward<T, First, Last>& grad, Dy&& dy, X&& x, Weight&& weight,
                  Given&& moments, Results&& sums, Options&&... options) {
  static_assert(detail::Lifetimes<Dy, X, Weight, Given, Results, Options...>::hold);
  detail::sum_shard<detail::Family::rms, T>(settings_of(grad), dy, x, weight, moments, sums,
                                            options...);
}

/// An option of the forward: normalize this shard with the moments of the whole groups.
template <class Given>
detail::MergedOption<detail::Kept<Given>, detail::Absent> merged(Given&& moments) {
  detail::check_holds<Moments, Given>();
  return {{}, detail::hold(moments), none};
}

/// An option of the backward: the same with the sums of the whole groups.
template <class Given, class Sums>
detail::MergedOption<detail::Kept<Given>, detail::Kept<Sums>> merged(Given&& moments, Sums&& sums) {
  detail::check_holds<Moments, Given>();
  detail::check_holds<GradientSums, Sums>();
  return {{}, detail::hold(moments), detail::hold(sums)};
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit
