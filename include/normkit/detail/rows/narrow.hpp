// The forward on narrow rows, whose time would otherwise go into the way from each row's sums to
// its coefficients. A batch takes that way together, with a row in each lane.
#ifndef NORMKIT_ROWS_NARROW
#define NORMKIT_ROWS_NARROW
#include "normkit/detail/rows/pivot.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/narrow.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Real> struct NarrowBatch {
  static constexpr int coefficients = coefficient::minus_pivot + 1;

  Reducer<Reduction::sum, Real, tuning::waiting_lane_bytes / int{sizeof(Real)}> lanes[term::all];
  Real of[coefficients][reduced_together];
  unsigned off_centre, out_of_range;  // a bit for each row
  const void* pipeline;               // whose source is its first part
  Index first, count, width;
  Index ahead;          // elements to what is worth prefetching
  Index whole;          // those of a row that are written in whole blocks
  int rest;             // and in its last
  std::uint8_t step;    // from one row that is written to the next
  std::uint8_t pivots;  // the rows that were off centre at first, and so got their mean as one

  NORMKIT_HOT Index take(Index from, Index end) {
    first = from;
    return count = lesser<Index>(reduced_together, end - from);
  }
};

// For the first time, or with Mode::rows around their pivots.
template <class Terms, class Real, Mode M = Mode::plain, class Count = int>
void sum_narrow_rows(NarrowBatch<Real>& batch) {
  const Index width = batch.width, count = batch.count;
  if constexpr (has_twin_for_few<typename Terms::Input, Count> && M == Mode::plain &&
                operands_in<typename Terms::Input> == 1) {
    if (ends_in_few<Real>(width)) return sum_narrow_rows<Terms, Real, M, Few>(batch);
  }
  auto input = *static_cast<const typename Terms::Input*>(batch.pipeline);
  move_on(input, batch.first);
  Index k = 0;
  do {
    OneGroup<Real, NarrowBatch<Real>::coefficients> group(batch.of[0] + k, reduced_together);
    ChunkSum<Terms, M>().template add_narrow<Count>(input, group, width, batch.lanes, k);
    move_on(input, 1);
  } while (++k < count);
}

template <class P> NORMKIT_HOT void request_row(P& p, Index width, Index ahead) {
  constexpr Index lanes = Block<typename P::Real>::lanes;
  for (Index i = 0; NORMKIT_UNLIKELY(ahead != 0) && i < width; i += lanes)
    request<lanes, true>(p, opaque(i) + ahead);
}

template <class P, class Real, class Count = int> void write_narrow_rows(NarrowBatch<Real>& batch) {
  constexpr Index lanes = Block<Real>::lanes;
  const Index width = batch.width, whole = batch.whole, ahead = batch.ahead;
  if constexpr (has_twin_for_few<P, Count> && P::is_plain_in_float) {
    if (ends_in_few<Real>(batch.rest)) return write_narrow_rows<P, Real, Few>(batch);
  }
  const Count rest{batch.rest};
  P p = *static_cast<const P*>(batch.pipeline);
  move_on(p, batch.first);
  if constexpr (has_wide_registers) skip_lines(p, batch.step);
  p.sink.last().y.streams = false;  // a test for that would cost rows in cache a twentieth
  for (Index k = 0, count = batch.count; k < count; ++k, move_on(p, 1)) {
    OneGroup<Real, NarrowBatch<Real>::coefficients> group(batch.of[0] + k, reduced_together);
    request_row(p, width, ahead);
    for (Index i = 0; i < whole; i += lanes) write(p, group, InRow<P>{i, {}});
    if (std::is_same_v<Count, Few> || rest > 0)
      write(p, group, InRow<P, Count>{width & -lanes, rest});
  }
}

template <class Real> using NarrowPass = void (*)(NarrowBatch<Real>&);

// Only a centred norm has the last two.
template <class Real> struct NarrowSums {
  NarrowPass<Real> first, again = nullptr;
  AroundPivot<Real> alone = nullptr;
};
template <class Terms, class Real = typename Terms::Real, bool = Terms::centred>
inline constexpr NarrowSums<Real> narrow_sums{&sum_narrow_rows<Terms, Real>};
template <class Terms, class Real> inline constexpr NarrowSums<Real> narrow_sums<Terms, Real, true>{
    &sum_narrow_rows<Terms, Real>, &sum_narrow_rows<Terms, Real, Mode::rows>,
    &around_pivot<Terms, Real>};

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

// The coefficients of a summed batch, which also saves its statistics.
template <bool Centred, class Real> NORMKIT_NOINLINE void estimate_batch(NarrowBatch<Real>& batch,
                                                                         const Job<Real>& job,
                                                                         bool has_pivots = false) {
  using V = Vector<Real>;
  auto& [squares, values] = batch.lanes;
  const GroupRange rows{job.groups[batch.first], job.groups.stride, batch.count};
  for (Index k = rows.count; k < reduced_together; ++k) {
    squares.set(k, V::broadcast(1));
    if constexpr (Centred) values.set(k, V::broadcast(0));
  }
  batch.off_centre = batch.out_of_range = 0;
  Real means[reduced_together];
  for (int k = 0; k < rows.count; k += V::lanes) {
    Estimate<V> e =
        estimate<Centred>(job, squares.results(k), Centred ? values.results(k) : V::broadcast(0));
    e.slope.store(batch.of[coefficient::slope] + k);
    batch.out_of_range |= e.out_of_range << k;
    if constexpr (Centred) {
      e.shift.store(batch.of[coefficient::shift] + k);
      Real* const pivots = batch.of[coefficient::minus_pivot] + k;
      V minus_pivot = has_pivots ? V::load(pivots) : -V::broadcast(0);
      minus_pivot.store(pivots);
      (e.offset - minus_pivot).store(means + k);
      batch.off_centre |= e.off_centre << k;
    }
  }
  if (job.rstd != nullptr) save(batch.of[coefficient::slope], job.rstd, rows);
  if (Centred && job.mean != nullptr) save(means, job.mean, rows);
  batch.pivots = 0;
  for (Index k = 0; Centred && !has_pivots && batch.off_centre >> k != 0; ++k) {
    if ((batch.off_centre >> k & 1U) != 0)
      batch.of[coefficient::minus_pivot][k] = -means[k], ++batch.pivots;
  }
}

// Returns the number of rows before the first that needs the second attempt.
template <bool Centred, class Real>
NORMKIT_NOINLINE Index run_narrow_rows(const void* pipeline, const Job<Real>& job, bool is_in_place,
                                       const NarrowSums<Real>& sums, NarrowPass<Real> write) {
  const auto& x = *static_cast<const Operand*>(pipeline);
  NarrowBatch<Real> batch;
  batch.pipeline = pipeline, batch.width = job.width, batch.step = 1;
  batch.ahead = job.traffic.prefetches ? x.pitch * 2 * reduced_together : 0;
  batch.whole = job.width & -Block<Real>::lanes,
  batch.rest = static_cast<int>(job.width - batch.whole);
  const bool sums_early = !job.traffic.prefetches && x.pitch == job.width &&
                          job.width * x.bytes_as<Real>() <= tuning::early_sum_bytes;
  for (Index first = 0, count = job.groups.count; first < count; first += reduced_together) {
    const Index wanted = batch.take(first, count);
    if (first == 0 || !sums_early) sums.first(batch);
    estimate_batch<Centred>(batch, job);
    if (Centred && NORMKIT_UNLIKELY(batch.pivots >= tuning::fewest_shared_pivots)) {
      const unsigned out_of_range = batch.out_of_range;
      sums.again(batch), estimate_batch<Centred>(batch, job, true);
      batch.out_of_range |= out_of_range;
    }
    Index rows = NORMKIT_LIKELY((batch.off_centre | batch.out_of_range) == 0) ? wanted : 0;
    for (; rows < wanted && (batch.out_of_range >> rows & 1U) == 0; ++rows) {
      if (!Centred || (batch.off_centre >> rows & 1U) == 0) continue;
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
  return run_narrow_rows<P::centred>(&p, job, is_in_place, narrow_sums<Terms>, write);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
