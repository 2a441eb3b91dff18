// LayerNorm and its backward.
#pragma once

#include "normkit/detail/call/functor.hpp"

namespace normkit {

template <class T, int First = -1, int Last = First> class LayerNormBackward;

/// y = (x - mean) / sqrt(variance + epsilon) * weight + bias, with the biased variance.
///
/// T is the element type of x. The axes First to Last, both included, are normalized together:
/// `<T, 1>` is axis 1 alone, and `<T, 1, -1>` is ONNX's axis=1.
template <class T, int First = -1, int Last = First> class LayerNorm
    : public detail::Functor<LayerNorm<T, First, Last>, T> {
  using Base = detail::Functor<LayerNorm, T>;

 public:
  NORMKIT_NO_SYMBOL constexpr explicit LayerNorm(double epsilon)
      : Base(detail::over_axes<First, Last>(epsilon)) {}
  /// For `LayerNorm<T, dynamic>`.
  NORMKIT_NO_SYMBOL constexpr LayerNorm(double epsilon, const Axes& axes)
      : Base(detail::over_axes<First, Last>(epsilon, axes)) {}

  /// `weight` and `bias` have the shape of the normalized axes, or broadcast against x from the
  /// right, or are `none`. y may be the same view as x. Options: stats(mean, rstd), then, on, part.
  template <class X, class Weight, class Bias, class Y, class... Options, class = detail::Build>
  NORMKIT_INLINE void operator()(X&& x, Weight&& weight, Bias&& bias, Y&& y,
                                 Options&&... options) const {
    static_assert(detail::Lifetimes<X, Weight, Bias, Y, Options...>::hold);
    detail::call_forward<detail::Family::layer, T, First, Last,
                         detail::Temporaries<X, Weight, Bias, Y, Options...>>(
        settings_of(*this), detail::hold(x), detail::hold(weight), detail::hold(bias),
        detail::hold(y), options...);
  }

  /// The backward with the same settings.
  NORMKIT_NO_SYMBOL constexpr LayerNormBackward<T, First, Last> backward() const {
    return LayerNormBackward<T, First, Last>(*this);
  }
};

/// The gradients of LayerNorm. x is the forward's x, or the sum that it stored.
template <class T, int First, int Last> class LayerNormBackward
    : public detail::Functor<LayerNormBackward<T, First, Last>, T> {
  using Base = detail::Functor<LayerNormBackward, T>;

 public:
  NORMKIT_NO_SYMBOL constexpr explicit LayerNormBackward(double epsilon)
      : Base(detail::over_axes<First, Last>(epsilon)) {}
  /// For `LayerNormBackward<T, dynamic>`.
  NORMKIT_NO_SYMBOL constexpr LayerNormBackward(double epsilon, const Axes& axes)
      : Base(detail::over_axes<First, Last>(epsilon, axes)) {}
  NORMKIT_NO_SYMBOL constexpr explicit LayerNormBackward(const LayerNorm<T, First, Last>& forward)
      : Base(settings_of(forward)) {}

  /// Any of dx, dweight and dbias may be `none`. Without stats(mean, rstd) the statistics are
  /// recomputed. Other options: accumulate_parameters, add_gradient, residual_gradient, on, part.
  template <class Dy, class X, class Weight, class Dx, class Dweight, class Dbias, class... Options,
            class = detail::Build>
  void operator()(Dy&& dy, X&& x, Weight&& weight, Dx&& dx, Dweight&& dweight, Dbias&& dbias,
                  Options&&... options) const {
    static_assert(detail::Lifetimes<Dy, X, Weight, Dx, Dweight, Dbias, Options...>::hold);
    detail::call_backward<detail::Family::layer, T, First>(
        settings_of(*this), detail::hold(dy), detail::hold(x), detail::hold(weight),
        detail::hold(dx), detail::hold(dweight), detail::hold(dbias), options...);
  }
};

}  // namespace normkit
