// The forward on the heads of many tokens, as in QK-norm. A batch of narrow rows takes them token
// by token, so memory is read in order: one head of each would crowd a few sets of L1.
#ifndef NORMKIT_STRIDED_HEADS
#define NORMKIT_STRIDED_HEADS
#include "normkit/detail/rows/buffered.hpp"
#include "normkit/detail/strided/rows.hpp"

NORMKIT_BEGIN_DETAIL
// A pipeline whose lines are the heads of one token after another.
template <class Real> class Tokens {
 public:
  // Only so many of its `operands` are in use.
  NORMKIT_NOINLINE Tokens(const PlannedCall<Real>& call, const Offsets& first, int operands)
      : pipeline_(call.operands), heads_(call.plan.channels.extent) {
    for (int k = 0; k < operands; ++k) {
      const OperandInfo& info = call.operands.of[k];
      if (!info.has_lines()) continue;
      Operand& operand = pipeline_[info];
      operand.data = info.at(first.of[k]), operand.pitch = call.plan.channels.stride[k];
      const Index bytes = call.plan.neighbours.stride[k] * info.element_bytes;
      if (bytes != 0) *end_++ = {&operand.data, bytes};
    }
  }
  // Takes so many more heads through a pass.
  template <class Batch>
  NORMKIT_INLINE void pass(void (*kernel)(Batch&), Batch& batch, Index rows, int turns) {
    batch.pipeline = pipeline_.get();
    for (Index slot = 0; slot < rows; slot = batch.count) {
      batch.count = lesser(rows, slot + heads_ - head_);
      for (int turn = 0; turn < turns; ++turn)
        batch.first = head_ + turn, batch.slot = static_cast<std::uint8_t>(slot + turn),
        kernel(batch);
      head_ += batch.count - slot;
      if (head_ < heads_) return;
      head_ = 0;
      // NOLINTBEGIN(performance-no-int-to-ptr): they move beyond the last token too
      for (const Moving* next = moving_; next != end_; ++next)
        *next->data = reinterpret_cast<void*>(address_of(*next->data, next->bytes));
      // NOLINTEND(performance-no-int-to-ptr)
    }
  }

 private:
  PipelineCopy pipeline_;
  Index heads_, head_ = 0;  // the next one
  struct Moving {
    void** data;
    Index bytes;
  } moving_[most_in_pipeline], *end_ = moving_;
};

// Where one head is in doubt, those of some tokens take turns on the row kernel.
template <class Real> struct Heads {
  const PlannedCall<Real>& call;
  double* slab;

  void run(const Offsets& origin, Index count) const {
    Offsets first = origin;
    const Loop &tokens = call.plan.neighbours, &heads = call.plan.channels;
    for (Index done; (done = call.kernels.heads(call, first, count)) < count * heads.extent;) {
      first.advance(tokens, done / heads.extent), count -= done / heads.extent;
      const Index some = lesser(count, tuning::rows_in_turn);
      for (Index head = 0; head < heads.extent; ++head) {
        const Index written = head < done % heads.extent ? 1 : 0;
        Offsets start = first;
        start.advance(heads, head), start.advance(tokens, written);
        Rows<Real>(call, slab).run(start, some - written);
      }
      first.advance(tokens, some), count -= some;
    }
  }
};

// In pieces. Seams cost heads less than not to stream (Zen 5).
template <class Real>
NORMKIT_NOINLINE bool can_stream_heads(const PlannedCall<Real>& call, const Offsets& first) {
  const int k = call.operands.first_output();
  const OperandInfo& y = call.operands.of[k];
  const Index steps =
      (call.plan.channels.stride[k] | call.plan.neighbours.stride[k]) * y.element_bytes;
  return y.streams() && (address_of(y.at(first.of[k])) | static_cast<std::uintptr_t>(steps)) %
                                tuning::streamed_piece_bytes ==
                            0;
}

template <class P, bool = P::backward> inline constexpr bool takes_heads = false;
template <class P> inline constexpr bool takes_heads<P, false> =
    !P::strided && !P::has_any_floats && P::writes && operands_in<decltype(P::source)> == 1 &&
    (!P::uses_stash || decltype(P::sink)::pulls);
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/heads.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Returns the number of heads before the first batch in which one is in doubt.
template <class Real>
NORMKIT_NOINLINE Index run_tokens(const PlannedCall<Real>& call, const Offsets& first, Index count,
                                  const NarrowSums<Real>& sums, NarrowPass<Real> write,
                                  std::uint8_t turns) {
  const Index heads = call.plan.channels.extent, all = count * heads;
  const Index most = heads < reduced_together ? reduced_together / heads * heads : reduced_together;
  Tokens<Real> summed(call, first, 1), written(call, first, call.operands.count);
  Job<Real> job = call.job;
  job.groups = {first.of[group_index], call.plan.channels.stride[group_index], 0};
  NarrowBatch<Real> batch;
  batch.ahead = to_later_token(call, call.plan.neighbours, heads);
  batch.width = job.width, batch.step = turns;
  batch.clear_lanes();
  // The next batch is summed while the roots are taken.
  for (Index left = all, rows = 0;; left -= rows) {
    summed.pass(sums.first, batch, lesser(most, left), 1);
    written.pass(write, batch, rows, turns);
    if (left == 0) return all;
    batch.first = 0, batch.count = rows = lesser(most, left);
    sums.estimate(batch, job, false);
    if (NORMKIT_UNLIKELY((batch.off_centre | batch.out_of_range) != 0)) return all - left;
    job.groups.first = job.groups[rows];
  }
}

template <class P, class Real>
Index run_heads(const PlannedCall<Real>& call, const Offsets& first, Index count) {
  const NarrowSums<Real>& sums = narrow_sums<MeasureOf<P>>;
  if constexpr (P::uses_stash) {
    const auto& p = *static_cast<const P*>(call.operands.pipeline);
    return run_tokens(
        call, first, count, sums, pulled_writer(p, call.job),
        turns_for<Real>(p.source.x.data, p.main_output().data, call.job.width, cut_of(p)));
  } else {
    NarrowPass<Real> write = &write_narrow_rows<P, Real>;
    // 16-bit heads would gain too, but every plain call would compile that loop.
    using Y = typename Bare<decltype(std::declval<P>().main_output())>::Element;
    if constexpr (NORMKIT_TARGET > 128 && !is_half<Y>) {
      if (can_stream_heads(call, first)) write = &write_narrow_rows<P, Real, Whole>;
    }
    return run_tokens(call, first, count, sums, write, 1);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
