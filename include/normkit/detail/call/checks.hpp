// Checks a call's axes, numbers and shapes.
#pragma once

#include "normkit/detail/call/settings.hpp"
#include "normkit/detail/strided/plan.hpp"

NORMKIT_BEGIN_DETAIL
NORMKIT_INLINE Geometry geometry_of(const char* who, const Layout& x, int first, int last) {
  Index groups = 1;
  Index width = x.extent[last];
  for (int axis = first; axis < last; ++axis) width *= x.extent[axis];
  for (int axis = 0; axis < first; ++axis) groups *= x.extent[axis];
  for (int axis = last + 1; axis < x.rank; ++axis) groups *= x.extent[axis];
  return {who, &x, first, last, 0, groups, width};
}

inline int checked_axis(const char* who, const Layout& x, Index axis) {
  if (axis < -x.rank || axis >= x.rank)
    fail(who, "axis %" PRId64 " is out of range: x %s needs one from %d to %d", axis,
         shape_text(x).chars, -x.rank, x.rank - 1);
  return static_cast<int>(axis < 0 ? axis + x.rank : axis);
}

inline Geometry channel_geometry(const char* who, const Layout& x, int axis, Index groups) {
  if (axis == 0)
    fail(who, "the channel axis of x %s is 0, but that is the batch", shape_text(x).chars);
  if (groups < 1 || x.extent[axis] % groups != 0) {
    fail(who, "%" PRId64 " groups do not divide the %" PRId64 " channels on axis %d of x %s",
         groups, x.extent[axis], axis, shape_text(x).chars);
  }
  Geometry geometry{who, &x, axis, axis, groups, 0, x.extent[axis] / groups};
  if (multiply_overflows(x.extent[0], groups, geometry.groups))
    fail(who, "%" PRId64 " groups overflow with x %s", groups, shape_text(x).chars);
  for (int other = 1; other < x.rank; ++other) {
    if (other != axis) geometry.width *= x.extent[other];
  }
  return geometry;
}

// Finite and not negative, as -0.0 is too.
NORMKIT_INLINE bool is_valid_epsilon(double epsilon) {
  const auto bits = with_bits<std::uint64_t>(pinned(epsilon));
  return NORMKIT_LIKELY(bits >> mantissa_bits<double> < 0x7ff) || bits << 1 == 0;
}

NORMKIT_NOINLINE inline Geometry checked_geometry(Family family, bool backward,
                                                  const Settings& settings, const Layout& x) {
  const char* const who = name_of(family, backward);
  const int first = checked_axis(who, x, settings.first_axis);
  const int last = checked_axis(who, x, settings.last_axis);
  if (!is_valid_epsilon(settings.epsilon))
    fail(who, "epsilon is %g, but must be finite and not negative", settings.epsilon);
  if (family == Family::group) return channel_geometry(who, x, first, settings.channel_groups);
  if (first > last) {
    fail(who,
         "the axes %" PRId64 " to %" PRId64
         " of x %s are reversed: the first must not follow the last",
         settings.first_axis, settings.last_axis, shape_text(x).chars);
  }
  return geometry_of(who, x, first, last);
}

NORMKIT_INLINE Index per_group_size(const Geometry& geometry, Index covered) {
  return covered == 0 ? geometry.groups : geometry.x->size / covered;
}

// Parameters, and what broadcasts as they do, may have others too.
NORMKIT_INLINE bool has_usual_shape(const Layout& given, Shape shape, Index covered,
                                    const Geometry& geometry) {
  const int axes = geometry.last - geometry.first + 1;
  switch (shape) {
    case Shape::like_x:
    case Shape::sum: return same_shape(given, *geometry.x);
    case Shape::table: return true;
    case Shape::broadcast:
      if (same_shape(given, *geometry.x)) return true;
      [[fallthrough]];
    case Shape::parameter:
      return given.rank == axes &&
             equal_extents(given.extent, geometry.x->extent + geometry.first, axes);
    case Shape::scalar: return given.size == 1;
    default:
      return given.size == per_group_size(geometry, covered) && (given.dense || given.size == 0);
  }
}

// From the right, as in NumPy. One that leaves out a normalized axis is more likely a mistake.
inline bool broadcasts(const Layout& parameter, const Geometry& geometry) {
  const int skipped = geometry.x->rank - parameter.rank;
  return skipped >= 0 && (skipped <= geometry.first || parameter.size == 1) &&
         repeats_over(parameter.extent, geometry.x->extent + skipped, parameter.rank);
}

[[noreturn]] NORMKIT_COLD inline void fail_same_shape(const char* who, const OperandInfo& operand,
                                                      const char* model, const Layout& layout) {
  fail(who, "%s has shape %s, but needs the shape of %s, %s", operand.name,
       shape_text(*operand.layout).chars, model, shape_text(layout).chars);
}

[[noreturn]] NORMKIT_COLD inline void fail_shape(const OperandInfo& operand,
                                                 const Geometry& geometry) {
  const char* const who = geometry.who;
  const Layout& x = *geometry.x;
  const Text given = shape_text(*operand.layout);
  if (operand.shape == Shape::broadcast)
    fail(who, "%s has shape %s, but needs the shape of x, %s, or a parameter's", operand.name,
         given.chars, shape_text(x).chars);
  if (may_be_like_x(operand.shape)) fail_same_shape(who, operand, "x", x);
  if (operand.shape == Shape::scalar) {
    fail(who, "%s has shape %s, but needs a single element", operand.name, given.chars);
  }
  if (operand.shape == Shape::per_group) {
    fail(who, "%s has shape %s and strides %s, but x %s needs %" PRId64 " dense elements",
         operand.name, given.chars, strides_text(*operand.layout).chars, shape_text(x).chars,
         per_group_size(geometry, operand.covered));
  }
  const Text needed = list_text(x.extent + geometry.first, geometry.last - geometry.first + 1);
  const char* const or_else =
      operand.layout->rank == x.rank && x.rank > 1 ? ", or on every axis x's extent or 1" : "";
  if (geometry.first == geometry.last)
    fail(who, "%s has shape %s, but axis %d of x %s needs %s%s", operand.name, given.chars,
         geometry.first, shape_text(x).chars, needed.chars, or_else);
  fail(who, "%s has shape %s, but axes %d to %d of x %s need %s%s", operand.name, given.chars,
       geometry.first, geometry.last, shape_text(x).chars, needed.chars, or_else);
}

inline void check_pointer(const char* who, const OperandInfo& operand) {
  if (operand.data != nullptr || operand.layout->size == 0) return;
  fail(who, "%s is a null pointer, but its shape %s needs memory", operand.name,
       shape_text(*operand.layout).chars);
}

// Moments that cover fewer elements than this shard were never merged, or never filled.
NORMKIT_COLD inline void check_counts(const Moments* moments, const Geometry& geometry) {
  for (Index group = 0; group < geometry.groups; ++group) {
    if (moments[group].count >= static_cast<double>(geometry.width)) continue;
    fail(geometry.who, "moments[%" PRId64 "] counts %g elements, but this shard alone has %" PRId64,
         group, moments[group].count, geometry.width);
  }
}

inline void check_no_parameter_gradient(const char* who, const Operands& operands) {
  for (const OperandInfo& operand : operands) {
    if (operand.written && operand.is_parameter())
      fail(who, "part cannot be given with %s, to which every share would add", operand.name);
  }
}

// Returns whether all are of the usual shapes.
NORMKIT_NOINLINE inline bool check_shapes(const Operands& operands, const Geometry& geometry) {
  bool are_usual = true;
  const OperandInfo* weight = nullptr;  // a backward has no other parameter
  for (const OperandInfo& operand : operands) {
    const bool is_parameter = operand.shape == Shape::parameter;
    const bool may_broadcast = is_parameter || operand.shape == Shape::broadcast;
    if (!has_usual_shape(*operand.layout, operand.shape, operand.covered, geometry)) {
      if (!may_broadcast || !broadcasts(*operand.layout, geometry)) fail_shape(operand, geometry);
      are_usual = false;
    }
    check_pointer(geometry.who, operand);
    if (!operand.written && operand.is_named("moments"))
      check_counts(static_cast<const Moments*>(operand.data), geometry);
    if (is_parameter && !operand.written) weight = &operand;
    // Two of the usual shape are alike.
    if (!are_usual && weight != nullptr && operand.is_named("dweight") &&
        !same_shape(*operand.layout, *weight->layout))
      fail_same_shape(geometry.who, operand, weight->name, *weight->layout);
  }
  return are_usual;
}
NORMKIT_END_DETAIL
