// Axes and channel groups that are chosen at run time.
#pragma once

#include "normkit/view.hpp"

namespace normkit {

/// In a functor's axis position: the constructor is given the axes.
inline constexpr int dynamic = (std::numeric_limits<int>::min)();

/// The axes `first` to `last`, both included. Negative numbers count from the end.
struct Axes {
  NORMKIT_NO_SYMBOL constexpr Axes(detail::Integer first_axis, detail::Integer last_axis)
      : first(first_axis.value()), last(last_axis.value()) {}

  std::int64_t first;
  std::int64_t last;
};

/// The number of groups into which GroupNorm divides the channels.
struct Groups {
  NORMKIT_NO_SYMBOL constexpr explicit Groups(detail::Integer groups) : count(groups.value()) {}

  std::int64_t count;
};

}  // namespace normkit
