// Checks a call's axes, numbers and shapes.
#pragma once

#include "normkit/detail/plan/call.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

inline bool equal_extents(const Index* a, const Index* b, int count) {
  for (int axis = 0; axis < count; ++axis) {
    if (a[axis] != b[axis]) return false;
  }
  return true;
}

inline bool same_shape(const Layout& a, const Layout& b) {
  return a.rank == b.rank && equal_extents(a.extent, b.extent, a.rank);
}

inline int checked_axis(const Call& call, Index axis) {
  const Layout& x = call.layout(role::x);
  if (axis < -x.rank || axis >= x.rank) {
    fail(call.name(), "axis %" PRId64 " is out of range: x %s needs one from %d to %d", axis,
         shape_text(x).chars, -x.rank, x.rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + x.rank : axis);
}

// GroupNorm's `first` and `last` are its channel axis.
NORMKIT_COLD inline Geometry channel_geometry(const Call& call, int axis) {
  const Layout& x = call.layout(role::x);
  const Index groups = call.settings->channel_groups;
  if (axis == 0) {
    fail(call.name(), "the channel axis of x %s is 0, but that is the batch", shape_text(x).chars);
  }
  if (groups < 1 || x.extent[axis] % groups != 0) {
    fail(call.name(),
         "%" PRId64 " groups do not divide the %" PRId64 " channels on axis %d of x %s", groups,
         x.extent[axis], axis, shape_text(x).chars);
  }
  Geometry geometry{axis, axis, 0, x.extent[axis] / groups};
  if (multiply_overflows(x.extent[0], groups, geometry.groups)) {
    fail(call.name(), "%" PRId64 " groups overflow with x %s", groups, shape_text(x).chars);
  }
  for (int other = 1; other < x.rank; ++other) {
    if (other != axis) geometry.width *= x.extent[other];
  }
  return geometry;
}

inline Geometry geometry_of(const Layout& x, int first, int last) {
  Index groups = 1;
  Index width = 1;
  for (int axis = 0; axis < x.rank; ++axis) {
    const bool normalized = axis >= first && axis <= last;
    groups *= normalized ? 1 : x.extent[axis];
    width *= normalized ? x.extent[axis] : 1;
  }
  return {first, last, groups, width};
}

NORMKIT_NOINLINE inline Geometry checked_geometry(const Call& call) {
  const Layout& x = call.layout(role::x);
  const Settings& settings = *call.settings;
  const int first = checked_axis(call, settings.first_axis);
  const int last = checked_axis(call, settings.last_axis);
  if (call.form.family == Family::group) return channel_geometry(call, first);
  if (first > last) {
    fail(call.name(),
         "the axes %" PRId64 " to %" PRId64
         " of x %s are reversed: the first must not follow the last",
         settings.first_axis, settings.last_axis, shape_text(x).chars);
  }
  return geometry_of(x, first, last);
}

// Whether a parameter has the shape of the normalized axes, and not x's full rank.
inline bool spans_group(const Layout& parameter, const Layout& x, const Geometry& geometry) {
  const int rank = geometry.last - geometry.first + 1;
  return parameter.rank == rank && equal_extents(parameter.extent, x.extent + geometry.first, rank);
}

NORMKIT_COLD inline void check_repeating_parameter(const Call& call, int which,
                                                   const Geometry& geometry) {
  const Layout& x = call.layout(role::x);
  const Layout& given = call.layout(which);
  if (call.form.family == Family::scale) {
    if (given.size == 1) return;
    fail(call.name(), "%s has shape %s, but needs a single element", call.name(which),
         shape_text(given).chars);
  }
  bool fits = given.rank == x.rank;
  for (int axis = 0; fits && axis < x.rank; ++axis) {
    fits = given.extent[axis] == 1 || given.extent[axis] == x.extent[axis];
  }
  if (fits) return;

  const Text needed = list_text(x.extent + geometry.first, geometry.last - geometry.first + 1);
  const char* const or_else =
      given.rank == x.rank && x.rank > 1 ? ", or on every axis x's extent or 1" : "";
  if (geometry.first == geometry.last) {
    fail(call.name(), "%s has shape %s, but axis %d of x %s needs %s%s", call.name(which),
         shape_text(given).chars, geometry.first, shape_text(x).chars, needed.chars, or_else);
  }
  fail(call.name(), "%s has shape %s, but axes %d to %d of x %s need %s%s", call.name(which),
       shape_text(given).chars, geometry.first, geometry.last, shape_text(x).chars, needed.chars,
       or_else);
}

[[noreturn]] NORMKIT_COLD inline void fail_same_shape(const Call& call, int which, int model) {
  fail(call.name(), "%s has shape %s, but needs the shape of %s, %s", call.name(which),
       shape_text(call.layout(which)).chars, call.name(model),
       shape_text(call.layout(model)).chars);
}

NORMKIT_COLD inline void check_quantized(const Call& call, const Geometry& geometry) {
  const Layout& x = call.layout(role::x);
  if (geometry.first != x.rank - 1) {
    fail(call.name(), "a quantized output needs the last axis of x %s alone, but got axes %d to %d",
         shape_text(x).chars, geometry.first, geometry.last);
  }
  if (call.form.sink == Sink::q8_0 && geometry.width % q8_0_values != 0) {
    fail(call.name(), "x %s has width %" PRId64 ", but Q8_0 needs a multiple of %d",
         shape_text(x).chars, geometry.width, q8_0_values);
  }
}

inline void check_per_group(const Call& call, int which, const Geometry& geometry) {
  const Layout& given = call.layout(which);
  const bool blocks = which == role::packed && call.form.sink == Sink::q8_0;
  const Index needed = blocks ? geometry.groups * (geometry.width / q8_0_values) : geometry.groups;
  if (given.size != needed || (!given.dense && needed > 0)) {
    fail(call.name(), "%s has shape %s and strides %s, but x %s needs %" PRId64 " dense elements",
         call.name(which), shape_text(given).chars, strides_text(given).chars,
         shape_text(call.layout(role::x)).chars, needed);
  }
}

inline void check_pointer(const Call& call, int which) {
  if (call.operand[which].data != nullptr || call.layout(which).size == 0) return;
  fail(call.name(), "%s is a null pointer, but its shape %s needs memory", call.name(which),
       shape_text(call.layout(which)).chars);
}

inline bool is_valid_epsilon(double epsilon) { return is_finite(epsilon) && epsilon >= 0; }

NORMKIT_COLD inline void check_arguments(const Call& call, const Geometry& geometry) {
  const double epsilon = call.settings->epsilon;
  if (!is_valid_epsilon(epsilon)) {
    fail(call.name(), "epsilon is %g, but must be finite and not negative", epsilon);
  }
  if (!is_finite(call.alpha)) fail(call.name(), "alpha is %g, but must be finite", call.alpha);
  if (quantizes(call.form.sink)) check_quantized(call, geometry);

  const Layout& x = call.layout(role::x);
  for (unsigned left = call.present; left != 0; left &= left - 1) {
    const int which = lowest_bit(left);
    const Layout& given = call.layout(which);
    if (which < role::weight) {
      if (!same_shape(given, x)) fail_same_shape(call, which, role::x);
    } else if (which >= role::tensors) {
      check_per_group(call, which, geometry);
    } else if (call.form.family == Family::scale || !spans_group(given, x, geometry)) {
      check_repeating_parameter(call, which, geometry);
    }
    check_pointer(call, which);
  }
  if (call.has(role::dweight) && call.has(role::weight) && call.form.family != Family::scale &&
      !same_shape(call.layout(role::dweight), call.layout(role::weight))) {
    fail_same_shape(call, role::dweight, role::weight);
  }
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
