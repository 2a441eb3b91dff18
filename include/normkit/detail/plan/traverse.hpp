// Splits the groups of a call into shares, and walks one share with the planned traversal.
#pragma once

#include "normkit/detail/plan/across.hpp"
#include "normkit/detail/plan/along.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// Work is divided in units of one group, or one strip of them.
struct Units {
  Index groups;
  Index per_run;  // in one run of the neighbours' loop
  Index count;
};

template <class Real> Units units_of(const Plan& plan) {
  if (plan.traversal != Traversal::across) return {1, plan.neighbours.extent, plan.geometry.groups};
  const Index strip = strip_groups<Real>(plan);
  const Index per_run = divide_up(plan.neighbours.extent, strip);
  return {strip, per_run, per_run * (plan.geometry.groups / plan.neighbours.extent)};
}

// The largest power of two up to `limit`, or 1. Such a count divides evenly over most machines.
inline Index share_count(Index limit) {
  Index count = 1;
  while (count * 2 <= limit) count *= 2;
  return count;
}

template <class Real> class RowTraversal {
 public:
  RowTraversal(const Work<Real>& work, const Slab<Real>& slab) : work_(work), slab_(slab) {}

  // `count` consecutive neighbours, from `origin` on.
  template <Sink> void run(const Offsets& origin, Index count) const {
    Rows<Real> rows = first_rows(count);
    for (int which = 0; which < role::dweight; ++which) {
      if (!work_.call.has(which)) continue;
      rows.data[which] =
          work_.call.data(which) + origin.of[which] * work_.call.operand[which].element_bytes;
    }
    rows.first_group = origin.of[role::group];
    for (int k = 0; k < 2; ++k) {
      if (rows.totals[k] != nullptr) rows.totals[k] += origin.of[role::dweight + k];
    }
    work_.kernels.rows(work_.job, rows);
  }
  void run_first(Index count) const { work_.kernels.rows(work_.job, first_rows(count)); }

 private:
  NORMKIT_INLINE Rows<Real> first_rows(Index count) const {
    const Plan& plan = work_.plan;
    Rows<Real> rows;
    NORMKIT_UNROLL
    for (int which = 0; which < role::tensors; ++which) rows.data[which] = work_.call.data(which);
    std::memcpy(rows.stride, plan.neighbours.stride, sizeof rows.stride);
    rows.step = plan.elements.loop[0].stride;
    rows.first_group = 0;
    rows.count = count;
    rows.width = plan.geometry.width;
    std::memcpy(rows.partial, slab_.partial, sizeof rows.partial);
    std::memcpy(rows.totals, slab_.totals, sizeof rows.totals);
    return rows;
  }

  const Work<Real>& work_;
  const Slab<Real>& slab_;
};

// Not inlined, so that only one traversal's buffers are on the stack.
template <class Walker, Sink To, class Real> NORMKIT_NOINLINE void walk(const Work<Real>& work,
                                                                        const Slab<Real>& slab,
                                                                        Index share, Index shares) {
  const Plan& plan = work.plan;
  Walker walker(work, slab);
  const Units units = units_of<Real>(plan);
  const Index end = units.count * (share + 1) / shares;
  for (Index unit = units.count * share / shares; unit < end;) {
    const Index run = unit / units.per_run;
    const Index stop = lesser(end, (run + 1) * units.per_run);
    const Index first = (unit - run * units.per_run) * units.groups;
    Offsets origin{};
    plan.outer.advance(origin, run, plan.outer.depth);
    origin.advance(plan.neighbours, first);
    walker.template run<To>(origin,
                            lesser((stop - unit) * units.groups, plan.neighbours.extent - first));
    unit = stop;
  }
}

template <bool Backward, Sink To, class Real>
void traverse(const Work<Real>& work, const Slab<Real>& slab, Index share, Index shares) {
  const Plan& plan = work.plan;
  if (plan.traversal == Traversal::rows) {
    if (shares > 1 || plan.outer.depth > 0) {
      walk<RowTraversal<Real>, Sink::plain>(work, slab, share, shares);
    } else {
      RowTraversal<Real>(work, slab).run_first(plan.geometry.groups);
    }
  } else if (plan.traversal == Traversal::along) {
    walk<Along<Real, Backward>, To>(work, slab, share, shares);
  } else {
    walk<Across<Real, Backward>, Sink::plain>(work, slab, share, shares);
  }
  if (work.job.stream) work.kernels.end_streaming();
}

inline bool runs_in_parallel(const Call& call) {
  return call.executor.run != nullptr &&
         call.layout(role::x).size * (call.form.backward ? 2 : 1) >= call.executor.fewest_elements;
}

template <class Body> void run_tasks(const Executor& executor, Index count, const Body& body) {
  const auto run = [](const void* work, std::size_t index) {
    (*static_cast<const Body*>(work))(static_cast<Index>(index));
  };
  executor.run(executor.executor, static_cast<std::size_t>(count), Task(run, &body));
}

// For a call without parameter gradients, whose groups are independent.
template <bool Backward, Sink To, class Real> void traverse_all(const Work<Real>& work) {
  static constexpr Slab<Real> no_slab{};
  Index shares = 1;
  if (runs_in_parallel(work.call)) {
    const Index size = work.call.layout(role::x).size;
    const Index worthwhile = greater(lesser(size / tuning::task_elements, tuning::most_small_tasks),
                                     size / tuning::large_task_elements);
    shares = lesser(share_count(lesser(worthwhile, tuning::most_tasks)),
                    units_of<Real>(work.plan).count);
  }
  if (shares == 1) return traverse<Backward, To>(work, no_slab, 0, 1);
  run_tasks(work.call.executor, shares,
            [&](Index share) { traverse<Backward, To>(work, no_slab, share, shares); });
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
