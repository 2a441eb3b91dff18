// Runs a call whose arguments are checked, in any layout and at any size.
#pragma once

#include "normkit/detail/run/gradients.hpp"

NORMKIT_BEGIN_DETAIL
// Groups without elements have no statistics. Their other per-group outputs are all zeros.
template <class Real>
NORMKIT_COLD void finish_empty_groups(const Operands& operands, const Job<Real>& job) {
  for (const OperandInfo& operand : operands) {
    if (!operand.written || operand.has_lines() || operand.layout->size == 0) continue;
    std::memset(operand.data, 0,
                static_cast<std::size_t>(operand.layout->size * operand.element_bytes));
    for (Real* const statistic : {job.mean, job.rstd}) {
      if (static_cast<void*>(statistic) != operand.data) continue;
      for (Index i = 0; i < operand.layout->size; ++i) statistic[i] = not_a_number<Real>();
    }
  }
}

template <class Real>
NORMKIT_NOINLINE void resume_rows(const PlannedCall<Real>& call, Index stopped) {
  const Rows<Real> rows{call, no_slab<Real>};
  Offsets origin{};
  origin.advance(call.plan.neighbours, stopped);
  rows.second_attempt(origin);
  rows.run(origin, call.plan.neighbours.extent - stopped - 1);
  end_streaming();
}

// `stopped` is the row at which the kernel of a dense call stopped, or -1.
template <bool Backward, class Real>
NORMKIT_NOINLINE void run_planned(Operands& operands, const Geometry& geometry,
                                  const Job<Real>& job, const Kernels<Real>& kernels,
                                  const Shard<Real>& shard, const Executor& executor,
                                  Index stopped) {
  Plan plan;
  const PlannedCall<Real> call{operands, plan, kernels, job, shard};
  const bool empty = geometry.x->size == 0;
  if (!empty) {
    const bool may_use_rows = kernels.rows != nullptr && shard.exchange == nullptr &&
                              (!kernels.uses_stash || geometry.width <= tuning::stash_elements);
    const bool has_across = kernels.sum_across[0] != nullptr && !kernels.buffered;
    plan_loops(operands, geometry, may_use_rows, has_across ? Stats<Real>::capacity : 0, plan);
  }
  if (stopped >= 0) return resume_rows(call, stopped);
  if constexpr (Backward) {
    for (const OperandInfo& operand : operands) {
      if (operand.summed) return sum_gradients(call, executor);
    }
  }
  empty ? finish_empty_groups(operands, job) : traverse_all(call, no_slab<Real>, executor);
}
NORMKIT_END_DETAIL
