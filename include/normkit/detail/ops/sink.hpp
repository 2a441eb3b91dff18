// A sink takes the results. The plain one stores them in y. Any other is `buffered`: its `drain` is
// given a tile of fp32 results. One that `surveys` is shown all tiles of a wide row once before,
// and then writes only its per-group output.
#pragma once

#include "normkit/detail/ops/tile.hpp"

NORMKIT_BEGIN_DETAIL
template <class Y> struct Store {
  static constexpr bool buffered = false;
  static constexpr bool surveys = false;

  Y y;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    visitor(y, "y", Pass::write);
  }
  NORMKIT_INLINE void check(const Geometry&) const {}
};

template <class Real, class Held> NORMKIT_INLINE auto sink_of(const Held& y) {
  static_assert(is_always_present<Held>, "normkit: y cannot be absent.");
  return Store<decltype(detail::output<Real>(y))>{detail::output<Real>(y)};
}

NORMKIT_INLINE void check_last_axis(const Geometry& geometry) {
  if (geometry.first == geometry.x->rank - 1) return;
  fail(geometry.who, "a quantized output needs the last axis of x %s alone, but got axes %d to %d",
       shape_text(*geometry.x).chars, geometry.first, geometry.last);
}
NORMKIT_END_DETAIL
