// RMSNorm and its backward.
#pragma once

#include "normkit/detail/call/functor.hpp"

namespace normkit {

template <class T, int First = -1, int Last = First> class RMSNormBackward;

/// y = x / sqrt(mean(x^2) + epsilon) * weight, over the same axes as LayerNorm.
template <class T, int First = -1, int Last = First> class RMSNorm
    : public detail::Functor<RMSNorm<T, First, Last>, T> {
  using Base = detail::Functor<RMSNorm, T>;

 public:
  NORMKIT_NO_SYMBOL constexpr explicit RMSNorm(double epsilon)
      : Base(detail::over_axes<First, Last>(epsilon)) {}
  /// For `RMSNorm<T, dynamic>`.
  NORMKIT_NO_SYMBOL constexpr RMSNorm(double epsilon, const Axes& axes)
      : Base(detail::over_axes<First, Last>(epsilon, axes)) {}

  /// `weight` is shaped as LayerNorm's. Options: stats(rstd), then, on, part.
  template <class X, class Weight, class Y, class... Options, class = detail::Build>
  NORMKIT_INLINE void operator()(X&& x, Weight&& weight, Y&& y, Options&&... options) const {
    static_assert(detail::Lifetimes<X, Weight, Y, Options...>::hold);
    detail::call_forward<detail::Family::rms, T, First, Last,
                         detail::Temporaries<X, Weight, detail::Absent, Y, Options...>>(
        settings_of(*this), detail::hold(x), detail::hold(weight), none, detail::hold(y),
        options...);
  }

  /// The backward with the same settings.
  NORMKIT_NO_SYMBOL constexpr RMSNormBackward<T, First, Last> backward() const {
    return RMSNormBackward<T, First, Last>(*this);
  }
};

/// The gradients of RMSNorm.
template <class T, int First, int Last> class RMSNormBackward
    : public detail::Functor<RMSNormBackward<T, First, Last>, T> {
  using Base = detail::Functor<RMSNormBackward, T>;

 public:
  NORMKIT_NO_SYMBOL constexpr explicit RMSNormBackward(double epsilon)
      : Base(detail::over_axes<First, Last>(epsilon)) {}
  /// For `RMSNormBackward<T, dynamic>`.
  NORMKIT_NO_SYMBOL constexpr RMSNormBackward(double epsilon, const Axes& axes)
      : Base(detail::over_axes<First, Last>(epsilon, axes)) {}
  NORMKIT_NO_SYMBOL constexpr explicit RMSNormBackward(const RMSNorm<T, First, Last>& forward)
      : Base(settings_of(forward)) {}

  /// As LayerNormBackward, without dbias and with stats(rstd).
  template <class Dy, class X, class Weight, class Dx, class Dweight, class... Options,
            class = detail::Build>
  void operator()(Dy&& dy, X&& x, Weight&& weight, Dx&& dx, Dweight&& dweight,
                  Options&&... options) const {
    static_assert(detail::Lifetimes<Dy, X, Weight, Dx, Dweight, Options...>::hold);
    detail::call_backward<detail::Family::rms, T, First>(
        settings_of(*this), detail::hold(dy), detail::hold(x), detail::hold(weight),
        detail::hold(dx), detail::hold(dweight), none, options...);
  }
};

}  // namespace normkit
