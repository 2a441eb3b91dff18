// The order of a forward's work on many rows. Terms::end finds a row's coefficients from its sums,
// and it is written a little later, so that nothing waits for a square root. Where that refuses,
// the kernel finishes the rows before and stops.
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
// row's first element, so that its address cannot change them; only the writing skips a head, to be
// aligned. Short rows need none of that: they are whole steps of one chunk, in cache.
template <bool Short, class Terms, class P, class Real>
NORMKIT_NOINLINE Index sum_and_write(const P& given, const Job<Real>& job,
                                     const GroupRange& groups) {
  using Sum = ChunkSum<Terms, Mode::plain>;
  constexpr bool split = may_split<P>;
  constexpr Index lanes = Block<Real>::lanes, slots = 2 * tuning::rows_ahead;
  auto ahead = given.source;
  P behind = given;
  const Index width = job.width;
  const bool is_long = !Short && width > tuning::long_row_width;
  const bool aligns =
      is_long || (!Short && job.traffic.streams && width >= tuning::aligned_store_width);
  const bool prefetches = job.traffic.prefetches;
  const Index lag = is_long || (!Short && groups.count == 1) ? 1 : tuning::rows_ahead;
  const Index requested = lag * given.source.x.pitch + tuning::prefetch_elements;
  RowStats<Real> waiting[std::size_t{slots}] = {};
  Index count = groups.count;
  for (Index row = 0; row - lag < count; ++row) {
    OneGroup<Real> written(waiting[(row - lag) & (slots - 1)].of);
    const Index head = aligns ? head_of(behind) : 0;
    const Index steps_end = Short ? width : (width - head) & -Sum::step;
    if constexpr (!Short) {
      for (Index i = head > 0 ? 0 : steps_end; NORMKIT_UNLIKELY(i < width) && row >= lag;) {
        const int part = lanes_in<Real>((i < head ? head : width) - i);
        write(behind, written, At<Real, Mode::rows, split, int>{i, part});
        i = opaque(i < head ? head + steps_end : i + lanes);
      }
      move_on(behind, 0, head);
      if (job.traffic.streams) require_alignment(behind, 0, sizeof(Vector<Real>));
    }
    LineSums<Real> line{};
    Index start = 0;
    do {
      const Index end = Short ? width : lesser(start + Sum::chunk, steps_end);
      Sum sum;
      Index i = start;
      for (; (Short && i == 0) || i < end; i += Sum::step) {
        if (NORMKIT_LIKELY(row < count)) sum.add_step(ahead, none, i);
        if (NORMKIT_UNLIKELY(row < lag)) continue;
        if (!Short && NORMKIT_UNLIKELY(prefetches))
          request(behind, opaque(i) + requested, Sum::step);
        NORMKIT_UNROLL
        for (Index k = 0; k < Sum::step; k += lanes)
          write(behind, written, At<Real, Mode::rows, split, Whole>{i + k, {}, !Short});
      }
      if constexpr (!Short)
        sum.add_rest(ahead, none, i, row < count ? lesser(start + Sum::chunk, width) : 0);
      line.add(sum.total(), start == 0);
    } while (!Short && (start += Sum::chunk) < width);
    if (!Short || NORMKIT_LIKELY(row >= lag)) move_on(behind, row >= lag ? 1 : 0, -head);
    if (NORMKIT_UNLIKELY(row >= count)) continue;
    move_on(ahead, 1);
    RowStats<Real>& stats = waiting[row & (slots - 1)];
    if (NORMKIT_UNLIKELY(!Terms::end(given.source, job, groups, row, line.total, stats)))
      count = opaque(row);
  }
  return count;
}

// Returns the number of rows before the first that needs the second attempt.
template <class Terms, class P, class Real>
NORMKIT_INLINE Index run_many_rows(const P& p, const Job<Real>& job, const GroupRange& groups) {
  using Sum = ChunkSum<Terms, Mode::plain>;
  const bool is_short = job.width % Sum::step == 0 && job.width <= Sum::chunk &&
                        !job.traffic.streams &&
                        (job.width < tuning::aligned_store_width || !job.traffic.prefetches);
  return is_short ? sum_and_write<true, Terms>(p, job, groups)
                  : sum_and_write<false, Terms>(p, job, groups);
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
