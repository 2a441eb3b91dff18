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
  const Index width = batch.width, whole = batch.whole, ahead = batch.ahead;
  if constexpr (has_twin_for_few<P, Count> && P::is_plain_in_float) {
    if (ends_in_few<Real>(batch.rest)) return write_narrow_rows<P, Real, Few>(batch);
  }
  constexpr bool streams = std::is_same_v<Count, Whole>;
  constexpr auto streaming = streams ? Streaming::pieces : Streaming::never;
  [[maybe_unused]] const int rest = batch.rest;
  P p = *static_cast<const P*>(batch.pipeline);
  move_on(p, batch.first);
  if constexpr (has_wide_registers && !streams) skip_lines(p, batch.step);
  p.sink.last().y.streams = streams;
  for (Index k = batch.slot, count = batch.count; k < count; ++k, move_on(p, 1)) {
    OneGroup<Real, NarrowBatch<Real>::coefficients> group(batch.of[0] + k, reduced_together);
    request_row(p, width, ahead);
    for (Index i = 0; i < whole; i += lanes) write(p, group, InRow<P>{i, {}, streaming});
    if constexpr (!streams) {
      if (std::is_same_v<Count, Few> || rest > 0)
        write(p, group, InRow<P, Count>{width & -lanes, Count{rest}});
    }
  }
}

// A masked store holds up the loads of all that it reaches over, which in place would treble the
// next row's time. So rows within that reach take turns with their neighbours.
template <class Real> NORMKIT_NOINLINE void write_in_turns(NarrowBatch<Real>& batch,
                                                           NarrowPass<Real> write, Index reach) {
  const Index count = batch.count;
  batch.step = 2 * batch.width >= reach ? 2 : tuning::most_turns_in_place;
  Real all[NarrowBatch<Real>::coefficients][reduced_together];
  std::memcpy(all, batch.of, sizeof all);
  for (Index start = 0, step = batch.step; start < step; ++start, ++batch.first) {
    Index taken = 0;
    for (Index k = start; k < count; k += step, ++taken) {
      NORMKIT_UNROLL
      for (int which = 0; which < batch.coefficients; ++which)
        batch.of[which][taken] = all[which][k];
    }
    batch.count = taken, write(batch);
  }
  batch.step = 1;
}

// In wider rows, the partial blocks come after all the whole ones.
template <class Real>
NORMKIT_NOINLINE void write_apart(NarrowBatch<Real>& batch, NarrowPass<Real> write) {
  const Index whole = batch.whole, ahead = batch.ahead;
  const int rest = batch.rest;
  batch.rest = 0;
  if (whole > 0) write(batch), batch.ahead = 0;
  batch.whole = 0, batch.rest = rest;
  write(batch);
  batch.whole = whole, batch.ahead = ahead;
}

// Returns the number of rows before the first that needs the second attempt.
template <class Real>
NORMKIT_NOINLINE Index run_narrow_rows(const void* pipeline, const Job<Real>& job, bool is_in_place,
                                       const NarrowSums<Real>& sums, NarrowPass<Real> write) {
  const auto& x = *static_cast<const Operand*>(pipeline);
  NarrowBatch<Real> batch;
  batch.pipeline = pipeline, batch.width = job.width, batch.step = 1;
  batch.ahead = job.traffic.prefetches ? x.pitch * 2 * reduced_together : 0;
  batch.whole = job.width & -Block<Real>::lanes;
  batch.rest = static_cast<int>(job.width - batch.whole);
  const bool sums_early = !job.traffic.prefetches && x.pitch == job.width &&
                          job.width * x.bytes_as<Real>() <= tuning::early_sum_bytes;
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
    if (has_wide_registers && NORMKIT_UNLIKELY(is_in_place && batch.rest > 0)) {
      const bool takes_one = x.storage == Storage::wide && ends_in_few<Real>(job.width);
      const Index reach = takes_one ? Vector<Real>::lanes : Block<Real>::lanes;
      // In double, the first would pass the stack that a dense call may take.
      job.width < reach && sizeof(Real) == 4 ? write_in_turns(batch, write, reach)
                                             : write_apart(batch, write);
    } else {
      write(batch);
    }
    if (NORMKIT_UNLIKELY(rows < wanted)) return first + rows;
  }
  return job.groups.count;
}

template <class Terms, class P, class Real>
NORMKIT_HOT Index run_as_narrow(const P& p, const Job<Real>& job, NarrowPass<Real> write) {
  const bool is_in_place =
      has_wide_registers && P::phases == 0 && p.main_output().data == p.source.x.data;
  const NarrowSums<Real>* sums = &narrow_sums<Terms>;
  if constexpr (P::only_batches) sums = job.width > P::widest_in_batch ? &wide_sums<Terms> : sums;
  return run_narrow_rows(&p, job, is_in_place, *sums, write);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
