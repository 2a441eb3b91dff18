// The order of work on contiguous rows, in either direction. Terms::begin and Terms::end find a
// row's coefficients before and after its sums, and it is written a little later, so that nothing
// waits for a square root. Where either refuses, the kernel finishes the rows before and stops.
//
// The local copies of a pipeline stay in registers, since no store can change them.
#ifndef NORMKIT_ROWS_ROWS
#define NORMKIT_ROWS_ROWS
#include "normkit/detail/rows/loops.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/rows.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Short rows are a few whole steps. One loop sums a row and writes an earlier one.
template <class Terms, class P, class Real>
NORMKIT_NOINLINE Index run_short_rows(const P& given, const Job<Real>& job,
                                      const GroupRange& groups) {
  using Sum = ChunkSum<Terms, Terms::row_mode>;
  constexpr Index lag = tuning::rows_ahead, slots = 2 * lag;
  auto ahead = Terms::input_of(given);
  P behind = given;
  const Index width = job.width;
  RowStats<Real> waiting[std::size_t{slots}] = {};
  Index count = groups.count;
  for (Index row = 0; row - lag < count; ++row) {
    RowStats<Real>& stats = waiting[row & (slots - 1)];
    if (row < count &&
        NORMKIT_UNLIKELY(!Terms::begin(Terms::input_of(given), job, groups, row, stats)))
      count = opaque(row);
    OneGroup<Real> summed(stats.of), written(waiting[(row - lag) & (slots - 1)].of);
    Sum sum;
    Index i = 0;
    do {
      if (NORMKIT_LIKELY(row < count)) sum.add_step(ahead, summed, 0, i);
      if (NORMKIT_UNLIKELY(row < lag)) continue;
      NORMKIT_UNROLL
      for (Index k = 0; k < Sum::step; k += Block<Real>::lanes)
        write(behind, written, At < Real, Mode::rows, may_split<P> && !P::backward,
              Whole > {0, i + k, {}});
    } while ((i += Sum::step) < width);
    if (NORMKIT_LIKELY(row >= lag)) move_on(behind, 1);
    if (NORMKIT_UNLIKELY(row >= count)) continue;
    move_on(ahead, 1);
    if (NORMKIT_UNLIKELY(!Terms::end(Terms::input_of(given), job, groups, row, sum.total(), stats)))
      count = opaque(row);
  }
  return count;
}

// Sums one row while it writes the one `lag` before, so that loads overlap stores. Either may be
// null. The sums run from a row's first element, so that its address cannot change them; only the
// writing is aligned.
template <class Terms, class P, class Real>
NORMKIT_NOINLINE void sum_and_write(const P& given, const Job<Real>& job, Index row, Index lag,
                                    const Real* to_sum, const Real* to_write, Sums<Real>& sums) {
  using Sum = ChunkSum<Terms, Terms::row_mode>;
  constexpr bool split = may_split<P> && !P::backward;
  constexpr Index lanes = Block<Real>::lanes;
  const Index width = job.width;
  auto ahead = Terms::input_of(given);
  P behind = given;
  move_on(ahead, to_sum != nullptr ? row : 0);
  move_on(behind, greater<Index>(row - lag, 0));
  const Index head = to_write != nullptr ? head_of(behind, width) : 0,
              steps_end = (width - head) & -Sum::step;
  move_on(behind, 0, head);
  RequireAlignment alignment{{}, 0, sizeof(Vector<Real>)};
  behind.visit(alignment);
  const Index requested =
      job.beyond_cache ? lag * given.source.x.pitch + tuning::prefetch_elements : 0;
  OneGroup<Real> summed(to_sum != nullptr ? to_sum : to_write),
      written(to_write != nullptr ? to_write : to_sum);
  LineSums<Real> line{};
  Index start = 0;
  do {
    Sum sum;
    Index i = start;
    for (const Index end = lesser(start + Sum::chunk, steps_end); i < end; i += Sum::step) {
      if (NORMKIT_LIKELY(to_sum != nullptr)) sum.add_step(ahead, summed, 0, i);
      if (NORMKIT_UNLIKELY(to_write == nullptr)) continue;
      if (NORMKIT_UNLIKELY(requested != 0)) request(behind, opaque(i) + requested, Sum::step);
      NORMKIT_UNROLL
      for (Index k = 0; k < Sum::step; k += lanes)
        write(behind, written, At<Real, Mode::rows, split, Whole>{0, i + k, {}, true});
    }
    const Index end = to_sum != nullptr ? lesser(start + Sum::chunk, width) : 0;
    line.add(
        sum.finish(ahead, summed, 0, greater(start, lesser(start + Sum::chunk, steps_end)), end),
        start == 0);
  } while ((start += Sum::chunk) < width);
  // The last blocks, and then the head.
  for (Index i = steps_end, end = width - head;
       NORMKIT_UNLIKELY(steps_end < width) && to_write != nullptr; i = opaque(i + lanes)) {
    if (i >= end && (end == 0 || head == 0)) break;
    if (i >= end) i = -head, end = 0;
    write(behind, written, At<Real, Mode::rows, split, int>{0, i, lanes_in<Real>(end - i)});
  }
  sums.products = line.total.products, sums.values = line.total.values;
}

template <class Terms, class P, class Real>
NORMKIT_NOINLINE Index run_any_rows(const P& p, const Job<Real>& job, const GroupRange& groups) {
  constexpr Index slots = 2 * tuning::rows_ahead;
  const Index lag =
      lesser(job.width > tuning::one_row_ahead_width ? 1 : tuning::rows_ahead, groups.count);
  RowStats<Real> waiting[std::size_t{slots}];
  Index count = groups.count;
  for (Index row = 0; row - lag < count; ++row) {
    RowStats<Real>& stats = waiting[row & (slots - 1)];
    if (row < count && !Terms::begin(Terms::input_of(p), job, groups, row, stats)) count = row;
    if (row >= count && row < lag) continue;
    Sums<Real> line;
    sum_and_write<Terms>(p, job, row, lag, row < count ? stats.of : nullptr,
                         row < lag ? nullptr : waiting[(row - lag) & (slots - 1)].of, line);
    if (row < count && !Terms::end(Terms::input_of(p), job, groups, row, line, stats)) count = row;
  }
  return count;
}

// Returns the number of rows before the first that needs the second attempt.
template <class Terms, class P, class Real>
NORMKIT_INLINE Index run_terms(const P& p, const Job<Real>& job, const GroupRange& groups) {
  if (job.width < tuning::aligned_store_width && job.width % ChunkSum<Terms, Mode::rows>::step == 0)
    return run_short_rows<Terms>(p, job, groups);
  return run_any_rows<Terms>(p, job, groups);
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
