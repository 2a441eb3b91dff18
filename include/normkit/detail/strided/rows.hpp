// The traversal of groups that are contiguous rows: runs of them go to the row kernel.
#pragma once

#include "normkit/detail/strided/plan.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct Rows {
  const PlannedCall<Real>& call;
  const Slab<Real>& slab;

  // `count` consecutive neighbours, from `origin` on.
  void run(const Offsets& origin, Index count) const {
    const Operands& operands = call.operands;
    PipelineCopy pipeline(operands);
    const Index* const pitch = call.plan.neighbours.stride;
    Index most = count;
    for (const OperandInfo& info : operands) most = info.summed ? tuning::rows_per_flush : most;
    for (Index row = 0; row < count; row += most) {
      for (int k = 0; k < operands.count; ++k) {
        const OperandInfo& info = operands.of[k];
        if (!info.has_lines()) continue;
        Operand& operand = pipeline[info];
        operand.data = info.summed
                           ? static_cast<void*>(slab.partial[k])
                           : info.data + (origin.of[k] + row * pitch[k]) * info.element_bytes;
        operand.pitch = pitch[k];
        operand.streams = info.streams;
        operand.adds = info.adds || info.summed;
        operand.partial = info.summed;
      }
      call.kernels.rows(pipeline.get(), call.job,
                        {origin.of[group_index] + row * pitch[group_index], pitch[group_index],
                         lesser(most, count - row)});
      for (int k = 0; k < operands.count; ++k) {
        if (!operands.of[k].summed) continue;
        Real* const partial = slab.partial[k];
        double* const totals = slab.totals[k] + origin.of[k];
        const bool is_gain = operands.of[k].shape == Shape::scalar;
        if (!is_gain) call.kernels.move_partial(partial, call.job.width, totals);
        for (Index i = 0; is_gain && i < call.job.width; partial[i++] = 0)
          *totals = pinned(*totals + as_double(partial[i]));
      }
    }
  }
};
NORMKIT_END_DETAIL
