// Merges the axes of a call into a few loops, and picks the traversal.
#pragma once

#include "normkit/detail/plan/checks.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// For dweight and dbias, strides and offsets count their dense totals, not the caller's memory.
struct Loop {
  Index extent;
  Index stride[role::strided];
};

struct Offsets {
  Index of[role::strided];

  NORMKIT_NOINLINE void advance(const Loop& loop, Index steps) {
    for (int which = 0; which < role::strided; ++which) of[which] += loop.stride[which] * steps;
  }
};

// Loops from the outermost in. GroupNorm's split of the channels can add one to x's rank.
struct Nest {
  int depth;
  Loop loop[max_rank + 1];

  // Moves to the given iteration of the outer `levels` loops.
  NORMKIT_NOINLINE void advance(Offsets& offsets, Index index, int levels) const {
    for (int level = levels - 1; index != 0; --level) {
      const Index outer = level == 0 ? 0 : index / loop[level].extent;
      offsets.advance(loop[level], index - outer * loop[level].extent);
      index = outer;
    }
  }
  const Loop& innermost() const { return loop[depth - 1]; }
};

enum class Traversal {
  rows,    // the row loops
  along,   // tiles whose lanes are the elements of one group
  across,  // tiles whose lanes are neighbouring groups
};

struct Plan {
  Geometry geometry;
  Traversal traversal;
  Loop neighbours;  // the loop over groups that a kernel sees
  Loop channels;    // across: a short innermost run of each group, which shares the lanes
  Nest outer;       // the other loops over groups
  Nest elements;    // the loops within a group; there is at least one
};

inline Loop contiguous_loop(Index extent) { return {extent, {1, 1, 1, 1, 1, 1, 1, 1, 1, 0}}; }

// The stride with which a tensor follows one axis of x.
inline Index stride_along(const Call& call, const Geometry& geometry, int which, int axis) {
  const Layout& layout = call.layout(which);
  if (which >= role::weight && layout.rank != call.layout(role::x).rank) axis -= geometry.first;
  if (axis < 0 || axis >= layout.rank || layout.extent[axis] == 1) return 0;
  if (which < role::dweight) return layout.stride[axis];
  Index stride = 1;
  for (int later = axis + 1; later < layout.rank; ++later) stride *= layout.extent[later];
  return stride;
}

// The rank of a loop in memory order. A repeated input has no order, so that loop goes outermost.
inline Index distance_of(const Loop& loop, int key) {
  return loop.stride[key] == 0 ? max_offset + 1 : absolute(loop.stride[key]);
}

NORMKIT_COLD inline void insert_loop(Nest& nest, const Loop& loop, int key) {
  if (loop.extent == 1) return;
  int at = nest.depth++;
  for (; at > 0 && distance_of(nest.loop[at - 1], key) <= distance_of(loop, key); --at) {
    nest.loop[at] = nest.loop[at - 1];
  }
  nest.loop[at] = loop;
}

NORMKIT_COLD inline Loop remove_loop(Nest& nest, int level) {
  const Loop removed = nest.loop[level];
  for (--nest.depth; level < nest.depth; ++level) nest.loop[level] = nest.loop[level + 1];
  return removed;
}

NORMKIT_COLD inline void merge_loops(Nest& nest) {
  for (int level = nest.depth - 1; level > 0; --level) {
    Loop& inner = nest.loop[level];
    bool continues = true;
    for (int which = 0; which < role::strided; ++which) {
      continues =
          continues && nest.loop[level - 1].stride[which] == inner.stride[which] * inner.extent;
    }
    if (!continues) continue;
    inner.extent *= nest.loop[level - 1].extent;
    remove_loop(nest, level - 1);
  }
}

// Sorts the axes into loops over groups and loops within one, both in the memory order of `key`.
NORMKIT_COLD inline void gather_loops(const Call& call, Plan& plan, int key) {
  const Layout& x = call.layout(role::x);
  const Geometry& geometry = plan.geometry;
  const bool by_channels = call.form.family == Family::group;
  plan.outer.depth = 0;
  plan.elements.depth = 0;
  Index later_groups = 1;
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    Loop loop{x.extent[axis], {}};
    for (int which = 0; which < role::tensors; ++which) {
      if (call.has(which)) loop.stride[which] = stride_along(call, geometry, which, axis);
    }
    bool normalized = by_channels ? axis > 0 : axis >= geometry.first && axis <= geometry.last;
    if (by_channels && axis == geometry.first) {
      loop.extent /= call.settings->channel_groups;
      insert_loop(plan.elements, loop, key);
      for (Index& stride : loop.stride) stride *= loop.extent;
      loop.extent = call.settings->channel_groups;
      normalized = false;
    }
    if (!normalized) {
      loop.stride[role::group] = later_groups;
      later_groups *= loop.extent;
    }
    insert_loop(normalized ? plan.elements : plan.outer, loop, key);
  }
}

// Channels last: a group's channels are a short contiguous run, followed by the next group's.
inline bool has_short_channels(const Nest& elements, int capacity) {
  if (elements.depth < 2) return false;
  const Loop& run = elements.innermost();
  return run.stride[role::x] == 1 && run.extent <= capacity &&
         elements.loop[elements.depth - 2].stride[role::x] != run.extent;
}

inline bool are_rows(const Call& call, const Plan& plan) {
  if (plan.elements.depth != 1) return false;
  for (int which = 0; which < role::tensors; ++which) {
    const Index step = plan.elements.loop[0].stride[which];
    if (call.has(which) && step != 1 && (which < role::weight || step != 0)) return false;
  }
  return true;
}

// The innermost loop over groups that adds to the same parameter gradients throughout, or -1.
inline int loop_with_fixed_gradients(const Nest& outer) {
  int level = outer.depth - 1;
  while (level >= 0 && (outer.loop[level].stride[role::dweight] != 0 ||
                        outer.loop[level].stride[role::dbias] != 0)) {
    --level;
  }
  return level;
}

// All traversals sum in one order, which follows the key tensor's normalized strides alone, so the
// choice is free to look at the batch. Short channels are the exception, and look at nothing else.
NORMKIT_COLD inline void plan_loops(const Call& call, Plan& plan, bool may_use_rows, int capacity) {
  const int key = !call.form.backward && call.has(role::side) ? role::side : role::x;
  gather_loops(call, plan, key);
  plan.channels = {1, {}};
  const bool short_channels =
      call.form.family == Family::group && has_short_channels(plan.elements, capacity);
  if (short_channels) plan.channels = remove_loop(plan.elements, plan.elements.depth - 1);
  merge_loops(plan.elements);
  merge_loops(plan.outer);
  if (plan.elements.depth == 0) {
    plan.elements.loop[plan.elements.depth++] = contiguous_loop(1);
  }
  if (plan.outer.depth == 0) plan.outer.loop[plan.outer.depth++] = {1, {}};

  int level = loop_with_fixed_gradients(plan.outer);
  if (may_use_rows && !short_channels && level >= 0 && are_rows(call, plan)) {
    plan.traversal = Traversal::rows;
  } else {
    level = plan.outer.depth - 1;
    const Loop& nearest = plan.outer.loop[level];
    const bool strips_pay =
        nearest.extent >= tuning::fewest_neighbours &&
        (plan.geometry.width < tuning::narrow_group ||
         distance_of(nearest, key) < distance_of(plan.elements.innermost(), key));
    plan.traversal = short_channels || (strips_pay && call.form.sink == Sink::plain)
                         ? Traversal::across
                         : Traversal::along;
  }
  plan.neighbours = remove_loop(plan.outer, level);
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
