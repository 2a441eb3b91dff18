// The forward on one token's heads, whose time in a model goes into fetching the code. So each is
// written after the sums of the next, in the shortest loop that then waits for no square root.
#ifndef NORMKIT_ROWS_FEW
#define NORMKIT_ROWS_FEW
#include "normkit/detail/rows/turns.hpp"

NORMKIT_BEGIN_DETAIL
// A traversal's runs of rows find their code warm, and are faster in batches.
template <class Real> NORMKIT_INLINE bool are_heads_of_token(const Job<Real>& job) {
  static_assert(tuning::most_token_elements / tuning::fewest_narrow_rows <=
                    chunk_of<float>(false, Pass::measure),
                "A head is one chunk.");
  const Index count = job.groups.count;
  return count >= tuning::fewest_narrow_rows && count <= tuning::most_token_heads &&
         count * job.width <= tuning::most_token_elements && has_whole_steps(job) &&
         job.feed == nullptr;
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/few.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Returns the number of rows before the first that needs the second attempt.
template <class Terms, class P, class Real>
NORMKIT_NOINLINE Index run_few_heads(const P& given, const Job<Real>& job) {
  using Sum = ChunkSum<Terms, Mode::plain>;
  P behind = given;
  auto ahead = given.source;
  const Index width = job.width;
  Index count = job.groups.count;
  RowStats<Real> stats{};
  for (Index row = 0;; ++row) {
    OneGroup<Real> written(stats.of);
    Index i = 0;
    if (NORMKIT_LIKELY(row < count)) {
      Sum sum;
      do sum.add_step(ahead, none, i);
      while ((i += Sum::step) < width);
      move_on(ahead, 1), i = 0;
      if (NORMKIT_UNLIKELY(!Terms::end(given.source, job, row, sum.total(), stats))) count = row;
    }
    if (NORMKIT_LIKELY(opaque(row) > 0)) {
      do write_blocks<Sum::step>(behind, written, i);
      while ((i += Sum::step) < width);
      move_on(behind, 1);
    }
    if (row == count) return count;
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
