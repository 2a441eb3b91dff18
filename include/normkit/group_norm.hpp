// GroupNorm and its backward.
#pragma once

#include "normkit/detail/call/functor.hpp"

namespace normkit {

template <class T, int ChannelAxis = 1> class GroupNormBackward;

/// LayerNorm over each sample's groups of consecutive channels, with all their positions.
///
/// Axis 0 is the batch. The channels are on ChannelAxis: 1 for NCHW, and -1 for NHWC.
template <class T, int ChannelAxis = 1> class GroupNorm
    : public detail::Functor<GroupNorm<T, ChannelAxis>, T> {
  using Base = detail::Functor<GroupNorm, T>;

 public:
  NORMKIT_NO_SYMBOL constexpr GroupNorm(double epsilon, Groups groups)
      : Base({epsilon, ChannelAxis, ChannelAxis, groups.count, false, false}) {}

  /// `weight` and `bias` have shape [channels], or broadcast against x from the right, or are
  /// `none`. Options: stats(mean, rstd), each with batch * groups elements, then, on, part.
  template <class X, class Weight, class Bias, class Y, class... Options, class = detail::Build>
  void operator()(X&& x, Weight&& weight, Bias&& bias, Y&& y, Options&&... options) const {
    static_assert(detail::Lifetimes<X, Weight, Bias, Y, Options...>::hold);
    detail::call_forward<detail::Family::group, T, dynamic, dynamic>(
        settings_of(*this), detail::hold(x), detail::hold(weight), detail::hold(bias),
        detail::hold(y), options...);
  }

  /// The backward with the same settings.
  NORMKIT_NO_SYMBOL constexpr GroupNormBackward<T, ChannelAxis> backward() const {
    return GroupNormBackward<T, ChannelAxis>(*this);
  }
};

/// The gradients of GroupNorm.
template <class T, int ChannelAxis> class GroupNormBackward
    : public detail::Functor<GroupNormBackward<T, ChannelAxis>, T> {
  using Base = detail::Functor<GroupNormBackward, T>;

 public:
  NORMKIT_NO_SYMBOL constexpr GroupNormBackward(double epsilon, Groups groups)
      : Base({epsilon, ChannelAxis, ChannelAxis, groups.count, false, false}) {}
  NORMKIT_NO_SYMBOL constexpr explicit GroupNormBackward(const GroupNorm<T, ChannelAxis>& forward)
      : Base(settings_of(forward)) {}

  /// As LayerNormBackward.
  template <class Dy, class X, class Weight, class Dx, class Dweight, class Dbias, class... Options,
            class = detail::Build>
  void operator()(Dy&& dy, X&& x, Weight&& weight, Dx&& dx, Dweight&& dweight, Dbias&& dbias,
                  Options&&... options) const {
    static_assert(detail::Lifetimes<Dy, X, Weight, Dx, Dweight, Dbias, Options...>::hold);
    detail::call_backward<detail::Family::group, T, -1>(
        settings_of(*this), detail::hold(dy), detail::hold(x), detail::hold(weight),
        detail::hold(dx), detail::hold(dweight), detail::hold(dbias), options...);
  }
};

}  // namespace normkit
