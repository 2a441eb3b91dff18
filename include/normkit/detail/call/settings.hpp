// What a functor holds, and what follows from it for one call.
#pragma once

#include "normkit/axes.hpp"
#include "normkit/detail/rows/loops.hpp"

namespace normkit::detail {

enum class Family { layer, rms, group, scale };

struct Settings {
  double epsilon;
  Index first_axis;  // GroupNorm keeps its channel axis in both
  Index last_axis;
  Index channel_groups;
  bool round_before_weight;
  bool one_plus_weight;
  bool clamp_norm = false;
};

// The settings of a functor over the axes First to Last.
template <int First, int Last> NORMKIT_NO_SYMBOL constexpr Settings over_axes(double epsilon) {
  static_assert(First != dynamic && Last != dynamic,
                "normkit: an nk::dynamic functor needs nk::Axes{first, last} after its epsilon.");
  return {epsilon, First, Last, 0, false, false};
}

template <int First, int Last>
NORMKIT_NO_SYMBOL constexpr Settings over_axes(double epsilon, const Axes& axes) {
  static_assert(First == dynamic && Last == dynamic,
                "normkit: only an nk::dynamic functor takes nk::Axes.");
  return {epsilon, axes.first, axes.last, 0, false, false};
}

inline namespace NORMKIT_BUILD {

constexpr bool is_centred(Family family) {
  return family == Family::layer || family == Family::group;
}

// First is the functor's first axis.
template <Family Kind, class T, int First> using NormOf =
    Norm<RealFor<T>, is_centred(Kind),
         Kind == Family::group             ? Over::channels
         : First != -1 && First != dynamic ? Over::other_axes
                                           : Over::last_axis>;

constexpr Shape shape_of_weight(Family family) {
  return family == Family::scale ? Shape::scalar : Shape::parameter;
}

constexpr const char* name_of(Family family, bool backward) {
  switch (family) {
    case Family::layer: return backward ? "LayerNormBackward" : "LayerNorm";
    case Family::rms: return backward ? "RMSNormBackward" : "RMSNorm";
    case Family::group: return backward ? "GroupNormBackward" : "GroupNorm";
    default: return backward ? "ScaleNormBackward" : "ScaleNorm";
  }
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
