// The traversal of groups that are contiguous rows: runs of them go to the row kernel.
#pragma once

#include "normkit/detail/strided/along.hpp"

NORMKIT_BEGIN_DETAIL
// From a head to the one that it requests, or 0. All operands share that distance, so it follows
// the one whose tokens have the widest gaps.
template <class Real> NORMKIT_NOINLINE Index to_later_token(const PlannedCall<Real>& call,
                                                            const Loop& tokens, Index heads) {
  Index stride = 0;
  for (int k = 0; call.job.traffic.prefetches && k < call.operands.count; ++k)
    stride = greater(stride, tokens.stride[k]);
  return stride * divide_up(tuning::heads_ahead, heads);
}

template <class Real> struct Rows : RowFeed {
  const PlannedCall<Real>& call;
  double* slab;
  const Index phase = call.job.traffic.streams ? phase_of(call.operands) : 0;
  PipelineCopy pipeline{call.operands};
  Offsets origin;
  struct Summed {
    Real* partial;
    double* totals;
    bool is_gain;
  } sums[2], *sums_end;  // dweight and dbias

  NORMKIT_NOINLINE Rows(const PlannedCall<Real>& whole, double* totals)
      : RowFeed{[](const RowFeed* self) { static_cast<const Rows*>(self)->flush(); }, 0},
        call(whole),
        slab(totals) {
    const Plan& plan = whole.plan;
    if (whole.job.backward && plan.outer.depth > 0 && plan.heads == 1 &&
        plan.neighbours.extent <= tuning::most_heads && whole.job.width <= tuning::widest_head)
      to_later_run = to_later_token(whole, plan.outer.innermost(), plan.neighbours.extent);
  }

  // `count` consecutive neighbours, from `first` on.
  void run(const Offsets& first, Index count) {
    const Operands& operands = call.operands;
    const Loop& rows = call.plan.neighbours;
    Job<Real> job = call.job;
    if (operands.totals > 0 || !job.backward) job.feed = this;
    for (origin = first; count > 0;) {
      sums_end = sums;
      for (int k = 0; k < operands.count; ++k) {
        const OperandInfo& info = operands.of[k];
        if (!info.has_lines()) continue;
        Operand& operand = pipeline[info];
        operand.data = info.summed ? static_cast<void*>(partial_sums(info)) : info.at(origin.of[k]);
        operand.pitch = rows.stride[k];
        if (info.streams())
          operand.stores = stores_for_rows(operand, info, job.width, job.backward);
        operand.adds = info.adds || info.summed;
        operand.partial = info.summed;
        if (info.summed)
          *sums_end++ = {partial_sums(info), slab + info.totals + origin.of[k],
                         info.shape == Shape::scalar};
      }
      job.groups = {origin.of[group_index], rows.stride[group_index], count};
      const Index done = call.kernels.rows(pipeline.get(), job);
      if (done > 0 && operands.totals > 0) flush();
      count -= done == count ? done : second_attempt(job, done);
    }
  }

  // For the row at which a kernel stopped, and the later ones whose sums it has kept. Moves
  // `origin` from the job's first row past them, and returns how far that is.
  NORMKIT_COLD Index second_attempt(const Job<Real>& job, Index stopped) {
    const bool has_kept_batch =
        call.operands.key != 0 && goes_in_batches(job, call.operands.of[0], call.kernels.row_kind);
    const Index end = has_kept_batch
                          ? lesser(round_up(stopped + 1, reduced_together), job.groups.count)
                          : stopped + 1;
    // The sum is now an input.
    OperandInfo room[most_operands];
    Operands operands = call.operands;
    operands.of = static_cast<OperandInfo*>(
        std::memcpy(room, operands.of, static_cast<std::size_t>(operands.count) * sizeof *room));
    OperandInfo& sum = operands.of[operands.key];
    sum.written = false, sum.first_pass = Pass::measure;
    const PlannedCall<Real> again{operands, call.plan, call.kernels, call.job, call.shard};
    origin.advance(call.plan.neighbours, stopped);
    Along<Real>(again, slab).run(origin, end - stopped);
    origin.advance(call.plan.neighbours, end - stopped);
    return end;
  }

  // Partial sums lie in step with an output that streams: beside it, stores across cache lines are
  // very slow.
  static Index phase_of(const Operands& operands) {
    for (const OperandInfo& info : operands) {
      if (info.stores == Stores::with_seams)
        return static_cast<Index>(address_of(info.data) % tuning::cache_line) / info.element_bytes;
    }
    return 0;
  }
  Real* partial_sums(const OperandInfo& gradient) const {
    return static_cast<Real*>(static_cast<void*>(slab + call.operands.totals)) + gradient.totals +
           phase;
  }
  NORMKIT_NOINLINE void flush() const {
    const Index width = call.job.width;
    for (const Summed* gradient = sums; gradient != sums_end; ++gradient) {
      const auto [partial, totals, is_gain] = *gradient;
      if (!is_gain) {
        call.kernels.move_partial(partial, width, totals);
      } else {
        constexpr Index chunk = chunk_of<Real>(false, Pass::sum_gradients);
        call.kernels.add_runs(partial, chunk, width / chunk, chunk, totals, 0);
        call.kernels.add_runs(partial + width / chunk * chunk, 0, 1, width % chunk, totals, 0);
        std::memset(partial, 0, static_cast<std::size_t>(width) * sizeof(Real));
      }
    }
  }
};
NORMKIT_END_DETAIL
