// The order of a backward's passes over contiguous rows, which is the same for all types and
// backends.
#pragma once

#include "normkit/detail/rows/backward.hpp"
#include "normkit/detail/stats/find.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct RowBatch {
  static constexpr Index capacity = Stats<Real>::capacity;

  const void* pipeline;  // whose first parts are what the sums read
  Real* of;              // the coefficients of the first row
  Index first, count, width;
  Index head, end;  // of the whole blocks that are written
  Index ahead;      // the elements to what is requested, or 0
};

// The passes of one pipeline, on one backend.
template <class Real> struct RowPasses {
  // These two return the first row whose sums are too large, or else the end of their rows.
  using Sum = Index (*)(const RowBatch<Real>&, const Job<Real>&, Index from, Index to);
  using WriteAndSum = Index (*)(const RowBatch<Real>&, const Job<Real>&);
  using Write = void (*)(const RowBatch<Real>&, Index from, Index to);

  Index lanes;  // of a block
  int terms;    // RMSNorm has no sum of g
  bool streams_pairs;
  decltype(Estimators<Real>::adopt_saved_stats) adopt_saved_stats;
  AroundPivot<Real> measure;
  Sum sum;
  void (*write_part)(const RowBatch<Real>&, Index i, int count);
  Write write_singly;
  // Shorter ways, where the pipeline has them.
  bool (*measure_narrow)(const RowBatch<Real>&, const Job<Real>&, Marks& unknown) = nullptr;
  Sum sum_narrow = nullptr, sum_and_write_pairs = nullptr;
  Write write_pairs = nullptr, write_pairs_backwards = nullptr;
  WriteAndSum overlap_in_cache = nullptr, overlap_from_memory = nullptr;
};

// For rows of so many bytes that have the same parameters.
template <class Real> NORMKIT_NOINLINE Turns backward_turns(const RowPasses<Real>& passes,
                                                            const Job<Real>& job, Index bytes) {
  const Index width = job.width;
  if (job.traffic.prefetches) {
    if (passes.streams_pairs && job.traffic.streams && job.rstd != nullptr &&
        width > tuning::widest_streamed_overlap)
      return Turns::share;
    // Long rows in fp32 that must be measured first save a fifth by going singly (Zen 5).
    const bool waits =
        job.rstd == nullptr && passes.overlap_in_cache && width > tuning::long_row_width;
    if (bytes >= tuning::narrowest_overlap_bytes) {
      if (passes.sum_and_write_pairs) return Turns::share;
      if (passes.overlap_from_memory && !waits) return Turns::overlap;
    }
    if (width >= tuning::aligned_store_width) return Turns::singly;
  } else if (passes.overlap_in_cache) {
    const bool is_light = passes.streams_pairs && passes.terms == 1;  // one sum, and AVX-512
    if (width >= tuning::narrowest_overlap * (is_light ? 1 : 2)) {
      const Caches caches = cache_sizes();
      if (caches.holds(tuning::rows_for_overlap, bytes)) return Turns::overlap;
      if (is_light && caches.holds(tuning::rows_for_singles, bytes)) return Turns::singly;
    }
  } else if (passes.sum_and_write_pairs && width >= tuning::narrowest_summed_pair) {
    return Turns::share;
  }
  const bool is_narrow = width * tuning::fewest_narrow_rows <= tuning::short_batch_elements<Real>;
  return is_narrow && passes.sum_narrow ? Turns::batches : Turns::share;
}

// A power of two, so that a batch never wraps round in the statistics.
NORMKIT_INLINE Index rows_in_batch(Index width, Index elements, Index most) {
  Index rows = 2;
  while (rows < most && 2 * rows * width <= elements) rows *= 2;
  return rows;
}

// Makes the whole blocks of a batch's first row start with a register of that tensor.
template <class Real>
NORMKIT_INLINE void align(RowBatch<Real>& rows, const Operand& tensor, Index lanes) {
  const Index bytes = tensor.bytes_as<Real>();
  const auto start = address_of(tensor.data, rows.first * tensor.pitch * bytes);
  rows.head = head_at<Real>(start, bytes, lanes, tensor.streams);
  rows.end = rows.head + ((rows.width - rows.head) & -lanes);
}

// Sums a batch's rows and writes their whole blocks, as many at a time as stay in L1. Those that
// have a bit in `pivots` go singly. Returns the first whose sums are too large, or else the count.
template <class Real>
NORMKIT_INLINE Index sum_then_write(const RowBatch<Real>& rows, const Job<Real>& job,
                                    const RowPasses<Real>& passes, Turns turns,
                                    std::uint64_t pivots, typename RowPasses<Real>::Write pairs) {
  const auto both = turns == Turns::share ? passes.sum_and_write_pairs : nullptr;
  const bool takes_all = turns == Turns::batches || (both && pivots == 0);
  const Index together = takes_all ? rows.count : turns == Turns::share ? 2 : 1;
  Index done = 0;
  for (Index end = 0; done == end && end < rows.count; pivots >>= together) {
    end = lesser(end + together, rows.count);
    const bool are_plain = (pivots & ((std::uint64_t{1} << together) - 1)) == 0;
    if (are_plain && both && end - done > 1) done = both(rows, job, done, end & -2);
    if (done == end) continue;
    Index written = done;
    done = (are_plain && turns == Turns::batches ? passes.sum_narrow : passes.sum)(rows, job, done,
                                                                                   end);
    if (rows.head == rows.end) continue;
    if (are_plain && pairs && done - written > 1)
      pairs(rows, written, done & -2), written = done & -2;
    if (written < done) passes.write_singly(rows, written, done);
  }
  return done;
}

// The same for the `wanted` rows, each as the next is summed. The first may be `summed` already.
template <class Real> NORMKIT_INLINE Index write_while_summing(const RowBatch<Real>& rows,
                                                               const Job<Real>& job,
                                                               const RowPasses<Real>& passes,
                                                               Index summed, Index wanted) {
  if (summed == 0 && (rows.count == 0 || passes.sum(rows, job, 0, 1) == 0)) return 0;
  const auto overlap =
      job.traffic.prefetches ? passes.overlap_from_memory : passes.overlap_in_cache;
  summed = rows.count > 1 ? overlap(rows, job) : 1;
  if (summed == rows.count && summed <= wanted) passes.write_singly(rows, summed - 1, summed);
  return summed;
}

template <class Real> NORMKIT_INLINE void write_partial_blocks(const RowBatch<Real>& rows,
                                                               const RowPasses<Real>& passes) {
  if (rows.head > 0) passes.write_part(rows, 0, static_cast<int>(rows.head));
  if (rows.end < rows.width)
    passes.write_part(rows, rows.end, static_cast<int>(rows.width - rows.end));
}

// Returns the number of rows before the first that needs the second attempt.
template <class Real> NORMKIT_NOINLINE Index run_passes(const void* pipeline, const Job<Real>& job,
                                                        const RowPasses<Real>& passes,
                                                        const Operand& x, const Operand& aligned,
                                                        bool has_fixed_parameters) {
  constexpr Index capacity = Stats<Real>::capacity;
  const Index width = job.width, count = job.groups.count, lanes = passes.lanes;
  const Index bytes = x.bytes_as<Real>();
  const bool prefetches = job.traffic.prefetches;
  const Turns turns =
      has_fixed_parameters ? backward_turns(passes, job, width * bytes) : Turns::singly;
  const bool overlaps = turns == Turns::overlap;
  const bool has_one_loop = overlaps || (turns == Turns::share && passes.sum_and_write_pairs);
  // Others come from memory in short batches, requested one ahead, or are measured just before use.
  const bool has_long_batches =
      prefetches ? has_one_loop && job.rstd != nullptr
                 : has_one_loop ||
                       (job.rstd != nullptr && has_fixed_parameters && turns != Turns::batches);
  const Index most =
      has_long_batches ? rows_in_batch(width, tuning::long_batch_elements, tuning::rows_per_flush)
      : turns != Turns::singly
          ? rows_in_batch(width, tuning::short_batch_elements<Real>, reduced_together)
          : 1;
  static_assert(tuning::short_batch_elements<Real> / tuning::fewest_narrow_rows <=
                    chunk_of<Real>(true, Pass::sum_gradients),
                "A narrow row is one chunk.");
  const bool goes_backwards = passes.write_pairs_backwards && !prefetches &&
                              !cache_sizes().holds(tuning::rows_for_pairs, width * bytes);
  const auto write_pairs = goes_backwards ? passes.write_pairs_backwards : passes.write_pairs;
  const bool aligns = width >= tuning::aligned_store_width && (!overlaps || prefetches);
  const bool measures_batches = passes.measure_narrow && (job.rstd == nullptr || passes.terms > 1);
  RowBatch<Real> rows;
  rows.pipeline = pipeline, rows.width = width, rows.head = 0, rows.end = width & -lanes;
  rows.ahead = prefetches ? offset_ahead(has_long_batches ? 2 - overlaps : most + overlaps,
                                         tuning::prefetch_bytes / 2 / bytes, width, x.pitch)
                          : 0;
  Stats<Real> stats;
  Marks unknown{};
  bool has_pivots = false;  // among those that are known
  Index summed = 0;         // of a batch's rows, and with `overlaps` of the first of the next
  for (Index first = 0; first < count; first += most, summed -= most) {
    const Index slot = first & (capacity - 1), wanted = lesser(most, count - first);
    rows.of = stats.of[0] + slot, rows.first = first;
    if (slot == 0) {
      unknown = passes.adopt_saved_stats(job.part(first, capacity), stats,
                                         lesser(job.largest_rstd, Range<Real>::steep));
      rows.count = lesser(capacity, count - first);
      has_pivots = measures_batches && unknown.any() &&
                   forward_turns(job, bytes, passes.terms) == Turns::batches &&
                   passes.measure_narrow(rows, job, unknown);
    }
    if (aligns && (first == 0 || (aligned.pitch & (lanes - 1)) != 0)) align(rows, aligned, lanes);
    std::uint64_t pivots = 0;
    Index known = lesser(most + overlaps, lesser(capacity - slot, count - first));
    for (Index k = summed; NORMKIT_UNLIKELY(unknown.any() || has_pivots) && k < known; ++k) {
      if (unknown[slot + k] && !passes.measure(pipeline, job, first + k, rows.of + k, capacity))
        known = k;
      if (beyond(rows.of[coefficient::minus_pivot * capacity + k], Real{0}))
        pivots |= std::uint64_t{1} << k;
    }
    rows.count = known;
    summed = overlaps ? write_while_summing(rows, job, passes, summed, wanted)
                      : sum_then_write(rows, job, passes, turns, pivots, write_pairs);
    const Index done = rows.count = lesser(summed, wanted);
    if (done > 0) write_partial_blocks(rows, passes);
    const bool is_due = (first + most) % tuning::rows_per_flush == 0 && first + most < count;
    if (is_due && job.flush != nullptr) job.flush->move_sums(job.flush);
    if (done < wanted) return first + done;
  }
  return count;
}
NORMKIT_END_DETAIL
