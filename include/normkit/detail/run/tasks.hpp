// Splits the groups of a call into shares, and walks one share with the planned traversal.
#pragma once

#include "normkit/detail/run/scope.hpp"
#include "normkit/detail/strided/across.hpp"
#include "normkit/detail/strided/rows.hpp"
#include "normkit/options.hpp"

NORMKIT_BEGIN_DETAIL
// Rounding up gives a single token to the first thread, which in ggml has it in its cache.
NORMKIT_INLINE GroupRange nth_share(Index count, Index share, Index shares) {
  const Index before = count * share + shares - 1, first = before / shares;
  return {first, 1, (before + count) / shares - first};
}

struct Executor {
  void (*run)(const void* executor, std::size_t count, const Task& task);  // null without one
  const void* executor;
  Index fewest_elements;
  Index share, shares;  // those of nk::part, or 0

  NORMKIT_INLINE void keep_to(const char* who, Index ith, Index nth) {
    constexpr Index most = 1 << 20;  // so that no product with a number of groups overflows
    if (NORMKIT_UNLIKELY(ith < 0 || ith >= nth || nth > most))
      fail(who, "part(%" PRId64 ", %" PRId64 ") needs 0 <= ith < nth <= %" PRId64, ith, nth, most);
    if (run != nullptr) fail(who, "part starts no thread, so it cannot be given with an executor");
    share = ith, shares = nth;
  }
  // Which of some rows or panels are this call's.
  NORMKIT_INLINE GroupRange share_of(Index count) const {
    return shares <= 1 ? GroupRange{0, 1, count} : nth_share(count, share, shares);
  }
  NORMKIT_INLINE bool takes(Index elements, bool backward) const {
    return run != nullptr && elements * (backward ? 2 : 1) >= fewest_elements;
  }
  // Whether its own threads or the caller's share a job.
  NORMKIT_INLINE bool has_threads(Index elements, bool backward) const {
    return shares > 1 || takes(elements, backward);
  }
};

NORMKIT_INLINE Executor executor_on(decltype(Executor::run) run, const void* executor, bool spins) {
  return {run, executor, spins ? tuning::spinning_parallel_elements : tuning::parallel_elements, 0,
          0};
}

template <class Body> void run_tasks(const Executor& executor, Index count, const Body& body) {
  const auto run = [](const void* work, std::size_t index) {
    (*static_cast<const Body*>(work))(static_cast<Index>(index));
  };
  executor.run(executor.executor, static_cast<std::size_t>(count), Task{run, &body});
}

// Work is divided in units of one group, or one strip or turn of them.
struct Units {
  Index groups;
  Index per_run;  // in one run of the neighbours' loop
  Index count;
};

// Strips are narrowed while there are fewer than the `wanted` units.
template <class Real> NORMKIT_NOINLINE Units units_of(const Plan& plan, Index wanted) {
  const Index runs = plan.outer.iterations(plan.outer.depth);
  Index groups = plan.is_interleaved ? most_lanes : plan.heads > 1 ? tuning::rows_in_turn : 1;
  if (plan.traversal >= Traversal::across) groups = Stats<Real>::capacity;
  while (runs * divide_up(plan.neighbours.extent, groups) <
             lesser(wanted, tuning::most_narrow_strips) &&
         groups > 1 && groups * plan.channels.extent > most_lanes)
    groups = divide_up(groups, 2);
  const Index per_run = divide_up(plan.neighbours.extent, groups);
  return {groups, per_run, per_run * runs};
}

// Takes the first run of neighbours off some units, sets its origin and returns its length.
NORMKIT_NOINLINE inline Index take_run(const Plan& plan, const Units& units, GroupRange& left,
                                       Offsets& origin) {
  const Index unit = left.first, turn = unit / plan.heads, outer = turn / units.per_run;
  const Index run = outer * plan.heads + unit % plan.heads;
  const Index taken = plan.heads > 1 ? 1 : lesser(left.count, (run + 1) * units.per_run - unit);
  const Index first = (turn - outer * units.per_run) * units.groups;
  plan.outer.advance(origin = plan.origin, run, plan.outer.depth);
  origin.advance(plan.neighbours, first);
  left.first += taken, left.count -= taken;
  return lesser(taken * units.groups, plan.neighbours.extent - first);
}

// Not inlined, so that only one traversal's buffers are on the stack.
template <class Walker, class Real>
NORMKIT_NOINLINE void walk(const PlannedCall<Real>& call, double* slab, Index share, Index shares) {
  Walker walker{call, slab};
  const Units units = units_of<Real>(call.plan, shares);
  Offsets origin;
  for (GroupRange left = nth_share(units.count, share, shares); left.count > 0;)
    walker.run(origin, take_run(call.plan, units, left, origin));
}

template <class Real>
void traverse(const PlannedCall<Real>& call, double* slab, Index share, Index shares) {
  const KernelScope scope(call.job.traffic.streams);
  switch (call.plan.traversal) {
    case Traversal::rows: walk<Rows<Real>>(call, slab, share, shares); break;
    case Traversal::heads: call.kernels.walk_heads(call, slab, share, shares); break;
    case Traversal::along: walk<Along<Real>>(call, slab, share, shares); break;
    case Traversal::runs: call.kernels.walk_runs(call, slab, share, shares); break;
    case Traversal::across: walk<Across<Real>>(call, slab, share, shares); break;
    case Traversal::channels: call.kernels.walk_channels(call, slab, share, shares); break;
  }
}

// For a call whose groups are independent: no two add to the same total. A power of two of shares
// divides evenly over most machines.
template <class Real>
void traverse_all(const PlannedCall<Real>& call, double* slab, const Executor& executor) {
  if (executor.shares > 0) return traverse(call, slab, executor.share, executor.shares);
  const Index size = call.operands.of[0].layout->size;
  Index shares = 1;
  if (executor.takes(size, call.job.backward)) {
    const Index worthwhile = greater(lesser(size / tuning::task_elements, tuning::most_small_tasks),
                                     size / tuning::large_task_elements);
    shares = power_of_two_up_to(lesser(worthwhile, tuning::most_tasks));
    shares = lesser(shares, units_of<Real>(call.plan, shares).count);
  }
  if (shares == 1) return traverse(call, slab, 0, 1);
  run_tasks(executor, shares, [&](Index share) { traverse(call, slab, share, shares); });
}
NORMKIT_END_DETAIL
