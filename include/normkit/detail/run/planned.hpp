// Runs a call whose arguments are checked, in any layout and at any size.
#pragma once

#include "normkit/detail/run/gradients.hpp"

NORMKIT_BEGIN_DETAIL
// Streaming pays only for an output that cannot stay in cache, and whose lines were not just read.
inline void choose_streaming(Operands& operands) {
  Index bytes = 0;
  for (const OperandInfo& operand : operands) {
    if (operand.shape == Shape::like_x) bytes += operand.layout->size * operand.element_bytes;
  }
  if (bytes <= tuning::streaming_bytes) return;
  for (int k = 0; k < operands.count; ++k) {
    OperandInfo& output = operands.of[k];
    output.streams = output.written && output.shape == Shape::like_x;
    for (const OperandInfo& input : operands) {
      if (!input.written && input.data == output.data) output.streams = false;
    }
  }
}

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

template <bool Backward, class Real>
NORMKIT_NOINLINE void run_planned(Operands& operands, const Geometry& geometry,
                                  const Job<Real>& job, const Kernels<Real>& kernels,
                                  const Shard<Real>& shard, const Executor& executor) {
  Plan plan;
  const PlannedCall<Real> call{operands, plan, kernels, job, shard};
  const bool empty = geometry.x->size == 0;
  if (!empty) {
    const bool may_use_rows = kernels.rows != nullptr && shard.exchange == nullptr &&
                              (!kernels.uses_stash || geometry.width <= tuning::stash_elements);
    const bool has_across = kernels.sum_across[0] != nullptr && !kernels.buffered;
    plan_loops(operands, geometry, may_use_rows, has_across ? Stats<Real>::capacity : 0, plan);
    choose_streaming(operands);
  }
  if constexpr (Backward) {
    for (const OperandInfo& operand : operands) {
      if (operand.summed) return sum_gradients(call, executor);
    }
  }
  empty ? finish_empty_groups(operands, job) : traverse_all(call, executor);
}

// The second attempt for some rows from `row` on, whose operands have their pitches.
template <class Real> NORMKIT_NOINLINE void run_rows_again(Operands& operands, const Job<Real>& job,
                                                           const Kernels<Real>& kernels, Index row,
                                                           const GroupRange& groups) {
  PipelineCopy pipeline(operands);
  Plan plan;
  plan.channels = {1, {}};
  plan.neighbours = {groups.count, {}};
  plan.elements.depth = 1;
  plan.elements.loop[0] = {job.width, {}};
  for (int k = 0; k < operands.count; ++k) {
    OperandInfo& info = operands.of[k];
    const Operand& operand = pipeline[info];
    plan.neighbours.stride[k] = operand.pitch;
    plan.elements.loop[0].stride[k] = info.shape == Shape::scalar && !info.written ? 0 : 1;
    info.streams = operand.streams;
    info.summed = false;
    if (operand.partial) info.storage = Storage::wide, info.element_bytes = sizeof(Real);
    // A sum was stored when the rows were first measured, and is now an input.
    if (k == operands.key) info.written = false, info.first_pass = Pass::measure;
  }
  Offsets origin{};
  origin.advance(plan.neighbours, row);
  origin.of[group_index] = groups.first;
  plan.neighbours.stride[group_index] = groups.stride;
  const Shard<Real> no_shard{};
  const Slab<Real> no_slab{};
  const PlannedCall<Real> call{operands, plan, kernels, job, no_shard};
  Along<Real>(call, no_slab).run(origin, groups.count);
}
NORMKIT_END_DETAIL
