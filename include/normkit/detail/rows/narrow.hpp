// The forward on narrow rows, a batch at a time.
#ifndef NORMKIT_ROWS_NARROW
#define NORMKIT_ROWS_NARROW
#include "normkit/detail/rows/narrow_sums.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/narrow.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class P> NORMKIT_HOT void request_row(P& p, Index width, Index ahead) {
  constexpr Index lanes = Block<typename P::Real>::lanes;
  for (Index i = 0; NORMKIT_UNLIKELY(ahead != 0) && i < width; i += lanes)
    request<lanes, true>(p, opaque(i) + ahead);
}

// Rows that stream are Whole, and have this loop to themselves: a test for them would cost rows in
// cache a twentieth.
template <class P, class Real, class Count = int> void write_narrow_rows(NarrowBatch<Real>& batch) {
  constexpr Index lanes = Block<Real>::lanes;
  const Index width = batch.width, whole = width & -lanes, ahead = batch.ahead;
  if constexpr (has_twin_for_few<P, Count> && P::is_plain_in_float) {
    if (ends_in_few<Real>(width)) return write_narrow_rows<P, Real, Few>(batch);
  }
  constexpr bool streams = std::is_same_v<Count, Whole>;
  constexpr auto streaming = streams ? Streaming::widest : Streaming::never;
  [[maybe_unused]] const auto rest = static_cast<int>(width - whole);
  P p = *static_cast<const P*>(batch.pipeline);
  move_on(p, batch.first);
  const Index step = has_wide_registers && !streams ? batch.step : 1;
  skip_lines(p, step);
  p.sink.last().y.stores = streams ? Stores::seamless : Stores::cached;
  for (Index k = batch.slot, count = batch.count; k < count; k += step, move_on(p, 1)) {
    OneGroup<Real, NarrowBatch<Real>::coefficients> group(batch.of[0] + k, reduced_together);
    request_row(p, width, ahead);
    for (Index i = 0; i < whole; i += lanes) write(p, group, InRow<P>{i, {}, streaming});
    if constexpr (!streams) {
      if (std::is_same_v<Count, Few> || rest > 0)
        write(p, group, InRow<P, Count>{whole, Count{rest}});
    }
  }
}

template <class Real> NORMKIT_HOT bool has_whole_blocks(Index width, Index cut) {
  return (width | cut) % Block<Real>::lanes == 0;
}

// A masked store holds up the loads of all that it reaches over, which in place would treble the
// next row's time. So rows then take turns with their neighbours. Returns how many.
template <class Real>
NORMKIT_HOT std::uint8_t turns_for(const void* x, const void* y, Index width, Index cut) {
  if (!has_wide_registers || x != y || has_whole_blocks<Real>(width, cut)) return 1;
  return 2 * width >= Block<Real>::lanes ? 2 : tuning::most_turns_in_place;
}

// Where beside its end a row's blocks are cut short.
template <class P> NORMKIT_HOT Index cut_of([[maybe_unused]] const P& p) {
  if constexpr (P::phases > 0) return p.sink.line_step().op.cut();
  return 0;
}

// Returns the number of rows before the first that needs the second attempt.
template <class Real>
NORMKIT_NOINLINE Index run_narrow_rows(const void* pipeline, const Job<Real>& job,
                                       const NarrowSums<Real>& sums, NarrowPass<Real> write,
                                       const void* y, Index cut) {
  const auto& x = *static_cast<const Operand*>(pipeline);
  NarrowBatch<Real> batch;
  batch.pipeline = pipeline, batch.width = job.width,
  batch.step = turns_for<Real>(x.data, y, job.width, cut);
  batch.ahead = job.traffic.prefetches ? x.pitch * 2 * reduced_together : 0;
  const bool sums_early = !job.traffic.prefetches && x.pitch == job.width &&
                          job.width * x.bytes_as<Real>() <= tuning::early_sum_bytes;
  if (job.groups.count < reduced_together) batch.clear_lanes();
  for (Index first = 0, count = job.groups.count; first < count; first += reduced_together) {
    const Index wanted = batch.take(first, count);
    if (first == 0 || !sums_early) sums.first(batch);
    sums.estimate(batch, job, false);
    measure_again(batch, job, sums);
    Index rows = NORMKIT_LIKELY((batch.off_centre | batch.out_of_range) == 0) ? wanted : 0;
    for (; rows < wanted && (batch.out_of_range >> rows & 1U) == 0; ++rows) {
      if ((batch.off_centre >> rows & 1U) == 0) continue;
      if (!sums.alone(pipeline, job, first + rows, batch.of[0] + rows, reduced_together)) break;
    }
    if (sums_early && rows == wanted && batch.take(first + rows, count) > 0) sums.first(batch);
    batch.first = first, batch.count = rows;
    do write(batch), ++batch.first;
    while (has_wide_registers && NORMKIT_UNLIKELY(++batch.slot < batch.step));
    if (NORMKIT_UNLIKELY(rows < wanted)) return first + rows;
  }
  return job.groups.count;
}

template <class Terms, class P, class Real>
NORMKIT_HOT Index run_as_narrow(const P& p, const Job<Real>& job, NarrowPass<Real> write) {
  const NarrowSums<Real>* sums = &narrow_sums<Terms>;
  if constexpr (P::only_batches) sums = job.width > P::widest_in_batch ? &wide_sums<Terms> : sums;
  return run_narrow_rows(&p, job, *sums, write, p.main_output().data, cut_of(p));
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
