// The order of a forward's work on many rows. Terms::end finds a row's coefficients from its sums,
// and it is written a little later, so that nothing waits for a square root. Where that refuses,
// the kernel finishes the rows before and stops.
//
// The local copies of a pipeline stay in registers, since no store can change them.
#ifndef NORMKIT_ROWS_ROWS
#define NORMKIT_ROWS_ROWS
#include "normkit/detail/ops/source.hpp"
#include "normkit/detail/rows/narrow.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/rows.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// One loop sums a row and writes an earlier one, so that loads overlap stores. The sums run from a
// row's first element, so that its address cannot change them; only the writing skips a head, to be
// aligned.
template <class Terms, bool SumStreams, class P, class Real>
NORMKIT_NOINLINE Index sum_and_write(const P& given, const Job<Real>& job) {
  using Sum = ChunkSum<Terms, Mode::plain>;
  constexpr Index lanes = Block<Real>::lanes, slots = 2 * tuning::rows_ahead;
  P behind = given;
  assume_streaming(behind.source, SumStreams);
  auto ahead = behind.source;
  const Index width = job.width;
  const bool is_long = width > tuning::long_row_width;
  const bool aligns = is_long || (job.traffic.streams && width >= tuning::aligned_store_width);
  const bool prefetches = job.traffic.prefetches, is_near = job.traffic.is_near;
  const Index lag = is_long || job.groups.count == 1 ? 1 : tuning::rows_ahead;
  const Index requested =
      lag * given.source.x.pitch + tuning::prefetch_bytes / given.source.x.element_bytes();
  RowStats<Real> waiting[std::size_t{slots}] = {};
  Index count = job.groups.count;
  for (Index row = 0; row - lag < count; ++row) {
    OneGroup<Real> written(waiting[(row - lag) & (slots - 1)].of);
    const Index head = aligns ? head_of(behind) : 0;
    const Index steps_end = (width - head) & -Sum::step;
    for (Index i = head > 0 ? 0 : steps_end; NORMKIT_UNLIKELY(i < width) && row >= lag;) {
      const int part = lanes_in<Real>((i < head ? head : width) - i);
      write(behind, written, InRow<P, int>{i, part});
      i = opaque(i < head ? head + steps_end : i + lanes);
    }
    move_on(behind, 0, head);
    LineSums<Real> line{};
    Index start = 0;
    do {
      const Index end = lesser(start + Sum::chunk, steps_end);
      Sum sum;
      Index i = start;
      for (; i < end; i += Sum::step) {
        if (NORMKIT_LIKELY(row < count)) {
          if (NORMKIT_UNLIKELY(prefetches))
            request<Sum::step>(behind, opaque(i) + requested, is_near);
          sum.add_step(ahead, none, i);
        }
        if (NORMKIT_UNLIKELY(row < lag)) continue;
        NORMKIT_UNROLL
        for (Index k = 0; k < Sum::step; k += lanes)
          write(behind, written, InRow<P>{i + k, {}, true});
      }
      sum.add_rest(ahead, none, i, row < count ? lesser(start + Sum::chunk, width) : 0);
      line.add(sum.total(), start == 0);
    } while ((start += Sum::chunk) < width);
    move_on(behind, row >= lag ? 1 : 0, -head);
    if (NORMKIT_UNLIKELY(row >= count)) continue;
    move_on(ahead, 1);
    RowStats<Real>& stats = waiting[row & (slots - 1)];
    if (NORMKIT_UNLIKELY(!Terms::end(given.source, job, row, line.total, stats)))
      count = opaque(row);
  }
  return count;
}

// Returns the number of rows before the first that needs the second attempt. A batch measures rows
// beyond that one, which a source that keeps its values in place must not.
template <class Terms, class P, class Real>
NORMKIT_HOT Index run_many_rows(const P& p, const Job<Real>& job) {
  if constexpr (!decltype(p.source)::reads_sum) {
    const Index bytes = job.width * Index{sizeof *p.source.x.line()};
    if (job.groups.count >= tuning::fewest_narrow_rows &&
        bytes < (job.traffic.prefetches ? tuning::narrow_bytes_in_memory : tuning::narrow_bytes))
      return run_as_narrow<Terms>(p, job, &write_narrow_rows<P, Real>);
  }
  if constexpr (decltype(p.source)::reads_sum && may_stream<decltype(p.source.kept)>) {
    if (p.source.kept.streams) return sum_and_write<Terms, true>(p, job);
  }
  return sum_and_write<Terms, false>(p, job);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
