// The traversal of groups that are contiguous rows: runs of them go to the row kernel.
#pragma once

#include "normkit/detail/strided/along.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct Rows {
  const PlannedCall<Real>& call;
  double* slab;

  // `count` consecutive neighbours, from `origin` on.
  void run(Offsets origin, Index count) const {
    const Operands& operands = call.operands;
    const Loop& rows = call.plan.neighbours;
    PipelineCopy pipeline(operands);
    const Index most = operands.totals > 0 ? tuning::rows_per_flush : count;
    for (Job<Real> job = call.job; count > 0;) {
      for (int k = 0; k < operands.count; ++k) {
        const OperandInfo& info = operands.of[k];
        if (!info.has_lines()) continue;
        Operand& operand = pipeline[info];
        operand.data = info.summed ? static_cast<void*>(partial_sums(info)) : info.at(origin.of[k]);
        operand.pitch = rows.stride[k];
        operand.adds = info.adds || info.summed;
        operand.partial = info.summed;
      }
      job.groups = {origin.of[group_index], rows.stride[group_index], lesser(most, count)};
      const Index done = call.kernels.rows(pipeline.get(), job);
      for (int k = 0; done > 0 && k < operands.count; ++k) {
        if (operands.of[k].summed) flush(operands.of[k], origin.of[k]);
      }
      origin.advance(rows, done);
      count -= done;
      if (done < job.groups.count) second_attempt(origin), --count;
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

  Real* partial_sums(const OperandInfo& gradient) const {
    return static_cast<Real*>(static_cast<void*>(slab + call.operands.totals)) + gradient.totals;
  }
  void flush(const OperandInfo& gradient, Index offset) const {
    Real* const partial = partial_sums(gradient);
    double* const totals = slab + gradient.totals + offset;
    if (gradient.shape != Shape::scalar)
      return call.kernels.move_partial(partial, call.job.width, totals);
    call.kernels.add_runs(partial, 0, 1, call.job.width, totals, 0);
    std::memset(partial, 0, static_cast<std::size_t>(call.job.width) * sizeof(Real));
  }
};
NORMKIT_END_DETAIL
