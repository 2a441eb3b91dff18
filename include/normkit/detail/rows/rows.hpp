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
// One loop sums a row and writes an earlier one, so that loads overlap stores. The sums run from a
// row's first element, so that its address cannot change them; only the writing is aligned.
// Short rows are whole steps of one chunk, aligned and in cache.
template <bool Short, class Terms, class P, class Real>
NORMKIT_NOINLINE Index sum_and_write(const P& given, const Job<Real>& job,
                                     const GroupRange& groups) {
  using Sum = ChunkSum<Terms, Terms::row_mode>;
  constexpr bool split = may_split<P> && !P::backward;
  constexpr Index lanes = Block<Real>::lanes, slots = 2 * tuning::rows_ahead;
  auto ahead = Terms::input_of(given);
  P behind = given;
  Index count = groups.count;
  const Index width = job.width;
  const Index lag =
      !Short && (width > tuning::long_row_width || count == 1) ? 1 : tuning::rows_ahead;
  const Index requested =
      job.beyond_cache ? lag * given.source.x.pitch + tuning::prefetch_elements : 0;
  RowStats<Real> waiting[std::size_t{slots}] = {};
  for (Index row = 0; row - lag < count; ++row) {
    RowStats<Real>& stats = waiting[row & (slots - 1)];
    if (row < count &&
        NORMKIT_UNLIKELY(!Terms::begin(Terms::input_of(given), job, groups, row, stats)))
      count = opaque(row);
    OneGroup<Real> summed(stats.of), written(waiting[(row - lag) & (slots - 1)].of);
    Index head = 0, steps_end = width;
    if constexpr (!Short) {
      head = head_of(behind, width);
      steps_end = (width - head) & -Sum::step;
      for (Index i = head > 0 ? 0 : steps_end; NORMKIT_UNLIKELY(i < width) && row >= lag;) {
        write(behind, written,
              At<Real, Mode::rows, split, int>{i, lanes_in<Real>((i < head ? head : width) - i)});
        i = opaque(i < head ? head + steps_end : i + lanes);
      }
      move_on(behind, 0, head);
      if (job.streams) require_alignment(behind, 0, sizeof(Vector<Real>));
    }
    LineSums<Real> line{};
    Index start = 0;
    do {
      Sum sum;
      Index i = start;
      for (const Index end = Short ? width : lesser(start + Sum::chunk, steps_end);
           (Short && i == 0) || i < end; i += Sum::step) {
        if (NORMKIT_LIKELY(row < count)) sum.add_step(ahead, summed, i);
        if (NORMKIT_UNLIKELY(row < lag)) continue;
        if constexpr (!Short) {
          if (NORMKIT_UNLIKELY(requested != 0)) request(behind, opaque(i) + requested, Sum::step);
        }
        NORMKIT_UNROLL
        for (Index k = 0; k < Sum::step; k += lanes)
          write(behind, written, At<Real, Mode::rows, split, Whole>{i + k, {}, !Short});
      }
      if constexpr (!Short)
        sum.add_rest(ahead, summed, i, row < count ? lesser(start + Sum::chunk, width) : 0);
      line.add(sum.total(), start == 0);
    } while (!Short && (start += Sum::chunk) < width);
    if (!Short || NORMKIT_LIKELY(row >= lag)) move_on(behind, row >= lag ? 1 : 0, -head);
    if (NORMKIT_UNLIKELY(row >= count)) continue;
    move_on(ahead, 1);
    if (NORMKIT_UNLIKELY(!Terms::end(Terms::input_of(given), job, groups, row, line.total, stats)))
      count = opaque(row);
  }
  if (!Short && job.streams) end_streaming();
  return count;
}

// Returns the number of rows before the first that needs the second attempt.
template <class Terms, class P, class Real>
NORMKIT_INLINE Index run_many_rows(const P& p, const Job<Real>& job, const GroupRange& groups) {
  using Sum = ChunkSum<Terms, Terms::row_mode>;
  const bool is_short = job.width % Sum::step == 0 && job.width <= Sum::chunk && !job.streams &&
                        (job.width < tuning::aligned_store_width ||
                         (!job.beyond_cache && head_of(p, job.width) == 0));
  if constexpr (!P::backward) {
    if (is_short) return sum_and_write<true, Terms>(p, job, groups);
  }
  return sum_and_write<false, Terms>(p, job, groups);
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
