// Runs a call whose arguments are checked, in any layout and at any size.
#pragma once

#include "normkit/detail/run/gradients.hpp"

NORMKIT_BEGIN_DETAIL
// Groups without elements have no statistics. Their other per-group outputs are all zeros.
template <class Real>
NORMKIT_COLD void finish_empty_groups(const Operands& operands, const Job<Real>& job) {
  for (const OperandInfo& info : operands) {
    const Index size = info.written && !info.has_lines() ? info.layout->size : 0;
    if (size > 0) std::memset(info.data, 0, static_cast<std::size_t>(size * info.element_bytes));
    for (Index i = 0; i < size && (info.data == job.mean || info.data == job.rstd); ++i)
      static_cast<Real*>(info.data)[i] = not_a_number<Real>();
  }
}

template <class Real> NORMKIT_NOINLINE void make_plan(const PlannedCall<Real>& call,
                                                      const Geometry& geometry,
                                                      const Executor& executor, Plan& plan) {
  const Job<Real>& job = call.job;
  const Kernels<Real>& kernels = call.kernels;
  // The callers of nk::part must agree on a plan, though their cores may report other caches.
  const bool is_large =
      executor.shares > 0 ? geometry.x->size >= tuning::parallel_elements : job.traffic.prefetches;
  const Index most_heads = is_large ? tuning::most_heads : reduced_together;
  const Means means{kernels.rows != nullptr && call.shard.exchange == nullptr &&
                        kernels.row_widths.include(geometry.width),
                    kernels.walk_heads != nullptr ? most_heads : 0,
                    kernels.walk_runs != nullptr && geometry.channel_groups > 0,
                    kernels.phases > 0,
                    !job.backward && is_large,
                    kernels.sum_across[0] != nullptr ? Stats<Real>::capacity : 0};
  plan_loops(call.operands, geometry, means, plan);
  if (job.groups.count < geometry.groups) plan.keep_only(job.groups.first, job.groups.count);
}

// Goes on with a dense call's `share` of rows, from the one at which its kernel has `stopped`.
template <class Real> NORMKIT_COLD void resume_rows(const PlannedCall<Real>& call,
                                                    const GroupRange& share, Index stopped) {
  const KernelScope scope(call.job.traffic.streams);
  Rows<Real> rows(call, nullptr);
  Job<Real> own = call.job;
  own.groups = share;
  clear(rows.origin), rows.origin.advance(call.plan.neighbours, share.first);
  const Index done = rows.second_attempt(own, stopped);
  rows.run(rows.origin, share.count - done);
}

// `stopped` is the row of its share at which the kernel of a dense call stopped, or -1.
template <class Real>
NORMKIT_NOINLINE void run_planned(Operands& operands, const Geometry& geometry,
                                  const Job<Real>& job, const Kernels<Real>& kernels,
                                  const Shard<Real>& shard, const Executor& executor,
                                  Index stopped) {
  Plan plan;
  const PlannedCall<Real> call{operands, plan, kernels, job, shard};
  const bool empty = geometry.x->size == 0;
  if (!empty) make_plan(call, geometry, executor, plan);
  if (stopped >= 0) return resume_rows(call, executor.share_of(geometry.groups), stopped);
  if (operands.totals > 0) {
    if (empty || !can_sum_in_place(operands, geometry, plan))
      return kernels.sum_gradients(call, executor);
    sum_in_place(operands);
    return traverse(call, nullptr, 0, 1);
  }
  if (!empty) return traverse_all(call, nullptr, executor);
  if (executor.share == 0) finish_empty_groups(operands, job);
}
NORMKIT_END_DETAIL
