// The traversal of groups that are contiguous rows: runs of them go to the row kernel.
#pragma once

#include "normkit/detail/strided/along.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct Rows {
  const PlannedCall<Real>& call;
  const Slab<Real>& slab;

  // `count` consecutive neighbours, from `origin` on.
  void run(Offsets origin, Index count) const {
    const Operands& operands = call.operands;
    const Loop& rows = call.plan.neighbours;
    PipelineCopy pipeline(operands);
    Index most = count;
    for (const OperandInfo& info : operands) most = info.summed ? tuning::rows_per_flush : most;
    while (count > 0) {
      for (int k = 0; k < operands.count; ++k) {
        const OperandInfo& info = operands.of[k];
        if (!info.has_lines()) continue;
        Operand& operand = pipeline[info];
        operand.data = info.summed ? static_cast<void*>(slab.partial[k])
                                   : info.data + origin.of[k] * info.element_bytes;
        operand.pitch = rows.stride[k];
        operand.streams = info.streams;
        operand.adds = info.adds || info.summed;
        operand.partial = info.summed;
      }
      const GroupRange groups{origin.of[group_index], rows.stride[group_index],
                              lesser(most, count)};
      const Index done = call.kernels.rows(pipeline.get(), call.job, groups);
      for (int k = 0; done > 0 && k < operands.count; ++k) {
        if (operands.of[k].summed) flush(k, slab.totals[k] + origin.of[k]);
      }
      origin.advance(rows, done);
      count -= done;
      if (done < groups.count) second_attempt(origin), --count;
    }
  }

  // For the row at which the kernel stopped. Moves `origin` past it.
  NORMKIT_NOINLINE void second_attempt(Offsets& origin) const {
    // A sum was stored when the row was first measured, and is now an input.
    Operands operands = call.operands;
    operands.of[operands.key].written = false;
    operands.of[operands.key].first_pass = Pass::measure;
    const PlannedCall<Real> again{operands, call.plan, call.kernels, call.job, call.shard};
    Along<Real>(again, slab).run(origin, 1);
    origin.advance(call.plan.neighbours, 1);
  }

  void flush(int k, double* totals) const {
    Real* const partial = slab.partial[k];
    if (call.operands.of[k].shape != Shape::scalar)
      return call.kernels.move_partial(partial, call.job.width, totals);
    call.kernels.add_runs(partial, 0, 1, call.job.width, totals, 0);
    std::memset(partial, 0, static_cast<std::size_t>(call.job.width) * sizeof(Real));
  }
};
NORMKIT_END_DETAIL
