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

// `stopped` is the row of its share at which the kernel of a dense call stopped, or -1.
template <bool Backward, class Real>
NORMKIT_NOINLINE void run_planned(Operands& operands, const Geometry& geometry,
                                  const Job<Real>& job, const Kernels<Real>& kernels,
                                  const Shard<Real>& shard, const Executor& executor,
                                  Index stopped) {
  Plan plan;
  const PlannedCall<Real> call{operands, plan, kernels, job, shard};
  const bool empty = geometry.x->size == 0;
  if (!empty) {
    // The callers of nk::part must agree on a plan, though their cores may report other caches.
    const bool is_large = executor.shares > 0 ? geometry.x->size >= tuning::parallel_elements
                                              : job.traffic.prefetches;
    const Means means{kernels.rows != nullptr && shard.exchange == nullptr &&
                          kernels.row_widths.include(geometry.width),
                      !Backward && kernels.walk_heads != nullptr && !is_large,
                      kernels.walk_runs != nullptr && geometry.channel_groups > 0,
                      kernels.phases > 0,
                      !Backward && is_large,
                      kernels.sum_across[0] != nullptr ? Stats<Real>::capacity : 0};
    plan_loops(operands, geometry, means, plan);
    if (job.groups.count < geometry.groups) plan.keep_only(job.groups.first, job.groups.count);
  }
  if (stopped >= 0) {
    const KernelScope scope(job.traffic.streams);
    Rows<Real> rows(call, nullptr);
    Job<Real> own = job;
    own.groups = executor.share_of(geometry.groups);
    clear(rows.origin), rows.origin.advance(plan.neighbours, own.groups.first);
    const Index done = rows.second_attempt(own, stopped);
    return rows.run(rows.origin, own.groups.count - done);
  }
  if constexpr (Backward) {
    if (operands.totals > 0) {
      if (empty || !can_sum_in_place(operands, geometry, plan))
        return sum_gradients(call, executor);
      sum_in_place(operands);
      return traverse(call, nullptr, 0, 1);
    }
  }
  if (!empty) return traverse_all(call, nullptr, executor);
  if (executor.share == 0) finish_empty_groups(operands, job);
}
NORMKIT_END_DETAIL
