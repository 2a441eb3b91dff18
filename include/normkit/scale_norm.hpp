// ScaleNorm and its backward.
#pragma once

#include <array>

#include "normkit/detail/call/functor.hpp"

NORMKIT_BEGIN_DETAIL
template <class T, class Gain> decltype(auto) gain_tensor(Gain& gain) {
  if constexpr (std::is_arithmetic_v<Gain>) return std::array{static_cast<RealFor<T>>(gain)};
  if constexpr (!std::is_arithmetic_v<Gain>) return gain;
}
NORMKIT_END_DETAIL

namespace normkit {

template <class T, int First = -1, int Last = First> class ScaleNormBackward;

/// y = gain * x / sqrt(sum(x^2) + epsilon). Without a gain this is L2 normalization.
///
/// Epsilon is inside the root and beside the sum, not the mean.
template <class T, int First = -1, int Last = First> class ScaleNorm
    : public detail::Functor<ScaleNorm<T, First, Last>, T> {
  using Base = detail::Functor<ScaleNorm, T>;

 public:
  NORMKIT_NO_SYMBOL constexpr explicit ScaleNorm(double epsilon)
      : Base(detail::over_axes<First, Last>(epsilon)) {}
  /// For `ScaleNorm<T, dynamic>`.
  NORMKIT_NO_SYMBOL constexpr ScaleNorm(double epsilon, const Axes& axes)
      : Base(detail::over_axes<First, Last>(epsilon, axes)) {}

  /// A copy that computes gain * x / max(norm, epsilon), as PyTorch's F.normalize does.
  [[nodiscard]] NORMKIT_NO_SYMBOL constexpr ScaleNorm clamp_norm() const {
    return this->with(&detail::Settings::clamp_norm);
  }

  /// `gain` is a number, a tensor with one element, or `none`. Options: stats(rstd), then, on,
  /// part.
  template <class X, class Gain, class Y, class... Options, class = detail::Build>
  NORMKIT_INLINE void operator()(X&& x, Gain&& gain, Y&& y, Options&&... options) const {
    static_assert(detail::Lifetimes<X, Gain, Y, Options...>::hold);
    const auto& tensor = detail::gain_tensor<T>(gain);
    detail::call_forward<detail::Family::scale, T, First, Last,
                         detail::Temporaries<X, decltype(tensor), detail::Absent, Y, Options...>>(
        settings_of(*this), detail::hold(x), detail::hold(tensor), none, detail::hold(y),
        options...);
  }

  /// The backward with the same settings.
  NORMKIT_NO_SYMBOL constexpr ScaleNormBackward<T, First, Last> backward() const {
    return ScaleNormBackward<T, First, Last>(*this);
  }
};

/// The gradients of ScaleNorm.
template <class T, int First, int Last> class ScaleNormBackward
    : public detail::Functor<ScaleNormBackward<T, First, Last>, T> {
  using Base = detail::Functor<ScaleNormBackward, T>;

 public:
  NORMKIT_NO_SYMBOL constexpr explicit ScaleNormBackward(double epsilon)
      : Base(detail::over_axes<First, Last>(epsilon)) {}
  /// For `ScaleNormBackward<T, dynamic>`.
  NORMKIT_NO_SYMBOL constexpr ScaleNormBackward(double epsilon, const Axes& axes)
      : Base(detail::over_axes<First, Last>(epsilon, axes)) {}
  NORMKIT_NO_SYMBOL constexpr explicit ScaleNormBackward(const ScaleNorm<T, First, Last>& forward)
      : Base(settings_of(forward)) {}

  [[nodiscard]] NORMKIT_NO_SYMBOL constexpr ScaleNormBackward clamp_norm() const {
    return this->with(&detail::Settings::clamp_norm);
  }

  /// As RMSNormBackward. `dgain` has one element.
  template <class Dy, class X, class Gain, class Dx, class Dgain, class... Options,
            class = detail::Build>
  void operator()(Dy&& dy, X&& x, Gain&& gain, Dx&& dx, Dgain&& dgain, Options&&... options) const {
    static_assert(detail::Lifetimes<Dy, X, Gain, Dx, Dgain, Options...>::hold);
    const auto& tensor = detail::gain_tensor<T>(gain);
    detail::call_backward<detail::Family::scale, T, First>(
        settings_of(*this), detail::hold(dy), detail::hold(x), detail::hold(tensor),
        detail::hold(dx), detail::hold(dgain), none, options...);
  }
};

}  // namespace normkit
