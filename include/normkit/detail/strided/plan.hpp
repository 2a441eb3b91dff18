// Merges the axes of a call into a few loops, and picks the traversal.
#pragma once

#include "normkit/detail/strided/operands.hpp"
#include "normkit/moments.hpp"

NORMKIT_BEGIN_DETAIL
// A loop has a stride for each operand, and one more for the index of the group. Those of a summed
// gradient count its dense totals, not the caller's memory.
inline constexpr int group_index = most_operands;

struct PerOperand {
  Index of[most_operands + 1];

  PerOperand() = default;
  // Member by member, each copy would take 200 bytes of code. These are not forced inline: after a
  // `#pragma GCC target`, g++ 12 could not do that within implicit constructors.
  PerOperand(const PerOperand& other) { *this = other; }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment, cert-oop54-cpp): memmove allows it
  PerOperand& operator=(const PerOperand& other) {
    std::memmove(of, other.of, opaque(sizeof of));
    return *this;
  }
  NORMKIT_INLINE Index& operator[](int k) { return of[k]; }
  NORMKIT_INLINE Index operator[](int k) const { return of[k]; }
};

struct Loop {
  Index extent;
  PerOperand stride;
  int operands = 0;

  void run_once() { clear(*this), extent = 1; }
  // Steps over that many iterations at once.
  NORMKIT_NOINLINE void lengthen(Index factor) {
    for (int k = 0; k < operands; ++k) stride[k] *= factor;
  }
};

struct Offsets : PerOperand {
  NORMKIT_NOINLINE void advance(const Loop& loop, Index steps) {
    for (int k = 0; k < loop.operands; ++k) of[k] += loop.stride[k] * steps;
    of[group_index] += loop.stride[group_index] * steps;
  }
};

// Loops from the outermost in.
struct Nest {
  int depth;
  Loop* loop;

  const Loop& innermost() const { return loop[depth - 1]; }
  NORMKIT_NOINLINE Index iterations(int levels) const {
    Index count = 1;
    for (int level = 0; level < levels; ++level) count *= loop[level].extent;
    return count;
  }
  // Visits the outer `levels` loops with the steps that each has taken in the given iteration.
  template <class Visit>
  NORMKIT_INLINE void in_iteration(Index index, int levels, Visit visit) const {
    for (int level = levels - 1; index != 0; --level) {
      const Index outer = level == 0 ? 0 : index / loop[level].extent;
      visit(loop[level], index - outer * loop[level].extent);
      index = outer;
    }
  }
  Index offset(int operand, Index index) const {
    Index sum = 0;
    in_iteration(index, depth,
                 [&](const Loop& one, Index steps) { sum += steps * one.stride[operand]; });
    return sum;
  }
  NORMKIT_NOINLINE void advance(Offsets& origin, Index index, int levels) const {
    in_iteration(index, levels, [&](const Loop& one, Index steps) { origin.advance(one, steps); });
  }
};

enum class Traversal {
  rows,      // the row kernel
  heads,     // its passes for narrow rows, token by token
  along,     // tiles whose lanes are the elements of one group
  runs,      // the same, for a backward whose parameters are constant along each line
  across,    // tiles whose lanes are neighbouring groups
  channels,  // tiles whose lanes are the channels of neighbouring groups
};

struct Plan {
  Traversal traversal;
  bool is_interleaved;   // along groups whose neighbours share cache lines, in some tensor
  bool cuts_as_widened;  // see Stage::fit
  Loop neighbours;       // the loop over groups that a kernel sees
  Loop channels;         // a short innermost run of each group, which shares the lanes; or heads
  Nest outer;            // the other loops over groups
  Nest elements;         // the loops within a group; there is at least one
  Nest in_order;         // the same in the order of their indices, for a sink with phases
  Index heads;           // the runs of rows that interleave in memory and so take turns, or 1
  Offsets origin;
  Loop room[2 * max_rank + 1];  // for those nests

  // Where the neighbours are all the groups.
  void keep_only(Index first, Index count) {
    origin.advance(neighbours, first), neighbours.extent = count;
  }
};

// What a plan may use, beside the traversal along groups.
struct Means {
  bool rows;
  Index most_heads;
  bool sums_by_channels, writes_in_order;
  bool requests_rows;  // in a forward, whose bits the choice of rows leaves alone
  int strip_capacity;
};

// The stride with which an operand follows one axis of x.
inline Index stride_along(const OperandInfo& operand, const Geometry& geometry, int axis) {
  const Layout& layout = *operand.layout;
  if (operand.shape == Shape::table && axis == geometry.last) return 0;
  // A parameter that stops short of the last axis starts at the first that is normalized.
  axis -= lesser(geometry.x->rank - layout.rank, geometry.first);
  if (!operand.has_lines() || axis < 0 || axis >= layout.rank || layout.extent[axis] == 1) return 0;
  if (!operand.summed) return layout.stride[axis];
  Index stride = 1;
  for (int later = axis + 1; later < layout.rank; ++later) stride *= layout.extent[later];
  return stride;
}

// The rank of a loop in memory order, which all share without a key. A repeated input has no order,
// so that loop goes outermost.
inline Index distance_of(const Loop& loop, int key) {
  return key < 0 || loop.stride[key] == 0 ? max_offset + 1 : absolute(loop.stride[key]);
}

NORMKIT_NOINLINE inline void insert_loop(Nest& nest, const Loop& loop, int key) {
  if (loop.extent == 1) return;
  int at = nest.depth++;
  for (; at > 0 && distance_of(nest.loop[at - 1], key) <= distance_of(loop, key); --at) {
    nest.loop[at] = nest.loop[at - 1];
  }
  nest.loop[at] = loop;
}

NORMKIT_NOINLINE inline Loop remove_loop(Nest& nest, int level) {
  const Loop removed = nest.loop[level];
  for (--nest.depth; level < nest.depth; ++level) nest.loop[level] = nest.loop[level + 1];
  return removed;
}

// Whether the outer loop just continues the inner one, in every operand.
inline bool follows_on(const Loop& outer, const Loop& inner) {
  for (int k = 0; k < outer.operands; ++k) {
    if (outer.stride[k] != inner.stride[k] * inner.extent) return false;
  }
  return true;
}

NORMKIT_NOINLINE inline void merge_loops(Nest& nest) {
  for (int level = nest.depth - 1; level > 0; --level) {
    Loop& inner = nest.loop[level];
    const Loop& outer = nest.loop[level - 1];
    if (!follows_on(outer, inner) ||
        outer.stride[group_index] != inner.stride[group_index] * inner.extent)
      continue;
    inner.extent *= outer.extent;
    remove_loop(nest, level - 1);
  }
  if (nest.depth == 0) nest.loop[nest.depth++].run_once();
}

// Sorts the axes into loops over groups and loops within one, both in the memory order of the key.
// GroupNorm's two loops over its channel axis are left in `neighbours` and `channels`.
inline void gather_loops(const Operands& operands, const Geometry& geometry, bool in_order,
                         Plan& plan) {
  const bool by_channels = geometry.channel_groups > 0;
  // An axis makes one loop, or two if it is GroupNorm's channels.
  const int inner = by_channels ? geometry.x->rank - 1 : geometry.last - geometry.first + 1;
  plan.in_order = {0, plan.room};
  plan.elements = {0, plan.room + max_rank};
  plan.outer = {0, plan.elements.loop + inner};
  clear(plan.origin), plan.heads = 1, plan.is_interleaved = plan.cuts_as_widened = false;
  Index later_groups = 1;
  plan.channels.run_once(), plan.channels.operands = operands.count;
  Loop loop = plan.channels;
  for (int axis = geometry.x->rank - 1; axis >= 0; --axis) {
    loop.extent = geometry.x->extent[axis], loop.stride[group_index] = 0;
    for (int k = 0; k < operands.count; ++k)
      loop.stride[k] = stride_along(operands.of[k], geometry, axis);
    if (by_channels && axis == geometry.first) {
      loop.extent /= geometry.channel_groups;
      plan.channels = loop;
      if (in_order) insert_loop(plan.in_order, loop, -1);
      insert_loop(plan.elements, loop, operands.key);
      loop.lengthen(loop.extent);
      loop.extent = later_groups = geometry.channel_groups;
      loop.stride[group_index] = 1;
      plan.neighbours = loop;
    } else if (by_channels ? axis > 0 : axis >= geometry.first && axis <= geometry.last) {
      if (in_order) insert_loop(plan.in_order, loop, -1);
      insert_loop(plan.elements, loop, operands.key);
    } else {
      loop.stride[group_index] = later_groups;
      later_groups *= loop.extent;
      insert_loop(plan.outer, loop, operands.key);
    }
  }
}

// Channels last: a group's channels are a short contiguous run, followed by the next group's.
inline bool has_short_channels(const Plan& plan, int key, int most) {
  const Nest& elements = plan.elements;
  const Index channels = plan.channels.extent;
  return elements.depth > 1 && channels > 1 && channels <= most && plan.channels.stride[key] == 1 &&
         elements.loop[elements.depth - 2].stride[key] > channels;
}

// Whether a kernel can take an operand as it lies, with lanes that follow this loop.
inline bool lies_in_lanes(const OperandInfo& operand, Index stride) {
  return stride == 1 || (stride == 0 && (operand.may_repeat() || operand.shape == Shape::table));
}

// The loop whose iterations the row kernel can take as its rows, or -1. Every one of them must add
// to the same partial sums. The innermost that has enough rows is best, or else the longest. It
// takes more of them before a gap, into which their requests would go.
inline int loop_of_rows(const Operands& operands, const Plan& plan, bool requests) {
  if (plan.elements.depth > 1 || plan.in_order.depth > 1) return -1;
  const Loop& row = plan.elements.loop[0];
  for (int k = 0; k < operands.count && row.extent > 1; ++k) {
    const OperandInfo& operand = operands.of[k];
    const bool is_gain = operand.shape == Shape::scalar &&
                         (!operand.written || row.extent <= tuning::widest_gain_row);
    const Layout& own = *operand.layout;
    const Index stride = operand.shape == Shape::table ? own.stride[own.rank - 1] : row.stride[k];
    if (operand.has_lines() && !is_gain && stride != 1) return -1;
  }
  int best = -1;
  for (int level = 0; level < plan.outer.depth; ++level) {
    const Loop& loop = plan.outer.loop[level];
    bool fixed = true;
    for (int k = 0; k < operands.count; ++k)
      fixed = fixed && (!operands.of[k].summed || loop.stride[k] == 0);
    const bool has_gap =
        best >= 0 && plan.outer.loop[best].stride[0] != loop.stride[0] * loop.extent;
    const Index wanted = requests && has_gap && row.extent <= tuning::widest_head
                             ? tuning::rows_in_turn
                             : tuning::enough_rows;
    const Index enough = best < 0 ? 0 : lesser(plan.outer.loop[best].extent, wanted);
    if (fixed && loop.extent >= enough) best = level;
  }
  return best;
}

// Of the tensors that have x's shape.
NORMKIT_NOINLINE inline bool is_contiguous_in_any(const Operands& operands, const Loop& loop) {
  for (int k = 0; k < operands.count; ++k) {
    if (operands.of[k].shape <= Shape::sum && loop.stride[k] == 1) return true;
  }
  return false;
}

// The other way with groups that lie side by side is to transpose them, and go along.
inline bool strips_pay(const Operands& operands, const Geometry& geometry, const Plan& plan) {
  const Loop &nearest = plan.outer.innermost(), &elements = plan.elements.loop[0];
  const OperandInfo& x = operands.of[0];
  const Index groups = nearest.extent;
  if (plan.elements.depth > 1 || groups < tuning::fewest_neighbours) return false;
  if (elements.extent < tuning::short_run) return true;
  if (distance_of(nearest, operands.key) >= distance_of(elements, operands.key) ||
      is_contiguous_in_any(operands, elements))
    return false;
  const bool is_over_last_axes =
      geometry.channel_groups == 0 && geometry.last == geometry.x->rank - 1;
  if (x.storage != Storage::wide && is_over_last_axes)
    return groups >= tuning::fewest_widened_neighbours;
  return groups >= tuning::fewest_padded_neighbours || groups % (most_lanes / 2) == 0 ||
         x.element_bytes == sizeof(double);
}

// Whether no parameter changes along some loops, as those over an image's positions.
NORMKIT_NOINLINE inline bool keep_parameters(const Operands& operands, const Loop* loops,
                                             int count) {
  for (const Loop* loop = loops; loop != loops + count; ++loop) {
    for (int k = 0; k < operands.count; ++k) {
      if (operands.of[k].is_parameter() && loop->stride[k] != 0) return false;
    }
  }
  return true;
}

// As in NCHW.
inline bool has_runs_of_channels(const Operands& operands, const Loop& run) {
  return run.stride[operands.key] == 1 && run.extent >= tuning::short_run &&
         keep_parameters(operands, &run, 1);
}

// The loop over the groups of a tile. On small images, a GroupNorm's parameters are copied for each
// element. The same group of many samples shares that copy.
inline int loop_of_tiles(const Geometry& geometry, const Plan& plan) {
  const bool has_samples = geometry.channel_groups > 0 && plan.outer.depth == 2 &&
                           plan.outer.loop[0].extent >= tuning::enough_rows;
  const bool shares = has_samples && plan.traversal == Traversal::along && !plan.is_interleaved &&
                      plan.elements.depth > 1 &&
                      plan.elements.innermost().extent < tuning::short_run;
  return shares ? 0 : plan.outer.depth - 1;
}

// Whether the two innermost loops over groups are tokens and heads that suit strided/heads.hpp.
inline bool has_heads(const OperandInfo& x, Index width, const Nest& outer, Index most) {
  if (outer.depth < 2 || width % most_lanes != 0 || width * x.element_bytes >= tuning::narrow_bytes)
    return false;
  const Loop &tokens = outer.loop[outer.depth - 2], &heads = outer.innermost();
  return heads.extent >= tuning::fewest_narrow_rows && heads.extent <= most &&
         heads.extent * width >= tuning::fewest_token_elements &&
         tokens.stride[group_index] == heads.stride[group_index] * heads.extent;
}

// All traversals sum in one order, which follows the key's normalized strides alone, so the choice
// is free to look at the batch. GroupNorm's two are the exceptions, and never do.
NORMKIT_NOINLINE inline void plan_loops(const Operands& operands, const Geometry& geometry,
                                        const Means& means, Plan& plan) {
  gather_loops(operands, geometry, means.writes_in_order, plan);
  if (means.writes_in_order) merge_loops(plan.in_order);
  if (geometry.channel_groups > 0) {
    if (has_short_channels(plan, operands.key, means.strip_capacity) &&
        (!means.sums_by_channels ||
         keep_parameters(operands, plan.elements.loop, plan.elements.depth - 1))) {
      plan.traversal = Traversal::channels;
      --plan.elements.depth;
      return merge_loops(plan.elements);
    }
    insert_loop(plan.outer, plan.neighbours, operands.key);
    plan.channels.run_once();
  }
  merge_loops(plan.elements);
  merge_loops(plan.outer);
  const int rows = means.rows ? loop_of_rows(operands, plan, means.requests_rows) : -1;
  plan.traversal = rows >= 0 ? Traversal::rows
                   : means.strip_capacity > 0 && strips_pay(operands, geometry, plan)
                       ? Traversal::across
                       : Traversal::along;
  plan.is_interleaved =
      plan.traversal == Traversal::along && is_contiguous_in_any(operands, plan.outer.innermost());
  if (means.sums_by_channels && plan.traversal == Traversal::along &&
      has_runs_of_channels(operands, plan.elements.innermost()))
    plan.traversal = Traversal::runs;
  for (int k = 0; k < operands.count && geometry.channel_groups == 0; ++k) {
    plan.cuts_as_widened |= operands.of[k].summed && (plan.traversal != Traversal::across ||
                                                      plan.elements.loop[0].stride[k] == 0);
  }
  int level = rows >= 0 ? rows : loop_of_tiles(geometry, plan);
  if (rows >= 0 && has_heads(operands.of[0], geometry.width, plan.outer, means.most_heads)) {
    plan.traversal = Traversal::heads;
    plan.channels = plan.outer.loop[--plan.outer.depth], level = plan.outer.depth - 1;
  }
  if (geometry.width <= tuning::widest_head)
    plan.heads = plan.outer.iterations(plan.outer.depth) / plan.outer.iterations(level + 1);
  plan.neighbours = remove_loop(plan.outer, level);
}

// One half of a norm whose groups span shards. `exchange` is null in any other call.
template <class Real> struct Shard {
  void (*exchange)(const GroupBatch<Real>&, Moments*, GradientSums*);
  Operand moments, sums;
  bool exports;  // the first half writes one of them
};

// Everything that a task needs, shared by all tasks of a call.
template <class Real> struct PlannedCall {
  const Operands& operands;
  const Plan& plan;
  const Kernels<Real>& kernels;
  const Job<Real>& job;
  const Shard<Real>& shard;
};
NORMKIT_END_DETAIL
