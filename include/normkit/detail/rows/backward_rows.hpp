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
  // These two return the first row whose sums are too large, or else the count.
  using Sum = Index (*)(const RowBatch<Real>&, const Job<Real>&);
  using WriteAndSum = Index (*)(const RowBatch<Real>&, const Job<Real>&, Index count);
  using Write = void (*)(const RowBatch<Real>&, Index from, Index to);

  Index lanes;  // of a block
  int terms;    // RMSNorm has no sum of g
  bool has_wide_registers, streams_pairs;
  decltype(Estimators<Real>::adopt_saved_stats) adopt_saved_stats;
  AroundPivot<Real> measure;
  Sum sum;
  void (*write_part)(const RowBatch<Real>&, Index i, int count);
  Write write_singly;
  // Shorter ways, where the pipeline has them.
  bool (*measure_narrow)(const RowBatch<Real>&, const Job<Real>&, Marks& unknown) = nullptr;
  Sum sum_narrow = nullptr;
  Write write_pairs = nullptr, write_pairs_backwards = nullptr;
  WriteAndSum overlap_in_cache = nullptr, overlap_from_memory = nullptr;
};

// For rows that have the same parameters.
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
    if (passes.overlap_from_memory && bytes >= tuning::narrowest_overlap_bytes && !waits)
      return Turns::overlap;
    return width >= tuning::aligned_store_width ? Turns::singly : Turns::share;
  }
  if (!passes.overlap_in_cache ||
      width < tuning::narrowest_overlap * (passes.has_wide_registers ? passes.terms : 2))
    return Turns::share;
  const Caches caches = cache_sizes();
  if (caches.holds(tuning::rows_for_overlap, bytes)) return Turns::overlap;
  const bool stays = caches.holds(tuning::rows_for_singles[passes.terms - 1], bytes);
  return passes.has_wide_registers && stays ? Turns::singly : Turns::share;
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

// First the partial blocks of all the rows. Then, after those whose whole blocks are `written`,
// they go in pairs if they can, and the others one by one.
template <class Real> NORMKIT_INLINE void write_batch(const RowBatch<Real>& rows,
                                                      const RowPasses<Real>& passes, Index written,
                                                      typename RowPasses<Real>::Write write_pairs) {
  if (rows.head > 0) passes.write_part(rows, 0, static_cast<int>(rows.head));
  if (rows.end < rows.width)
    passes.write_part(rows, rows.end, static_cast<int>(rows.width - rows.end));
  if (rows.head == rows.end) return;
  const Index paired = write_pairs ? (rows.count - written) & -2 : 0;
  if (paired > 0) write_pairs(rows, written, written + paired);
  if (written + paired < rows.count) passes.write_singly(rows, written + paired, rows.count);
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
  // Rows from memory that must be measured first come in small batches, requested one ahead.
  const bool has_long_batches = overlaps && (!prefetches || job.rstd != nullptr);
  const Index most =
      has_long_batches
          ? rows_in_batch(width, tuning::overlap_batch_elements, tuning::rows_per_flush)
      : turns != Turns::singly
          ? rows_in_batch(width, tuning::sharing_bytes / Index{sizeof(Real)}, reduced_together)
          : 1;
  static_assert(tuning::sharing_bytes / Index{sizeof(Real)} / tuning::fewest_narrow_rows <=
                    chunk_of<Real>(true, Pass::sum_gradients),
                "A narrow row is one chunk.");
  const bool are_narrow = passes.sum_narrow && !overlaps && most >= tuning::fewest_narrow_rows;
  const auto sum_plain = are_narrow ? passes.sum_narrow : passes.sum;
  const bool measures_batches = passes.measure_narrow && (job.rstd == nullptr || passes.terms > 1);
  const auto write_and_sum = prefetches ? passes.overlap_from_memory : passes.overlap_in_cache;
  const bool goes_backwards = passes.write_pairs_backwards && !prefetches &&
                              !cache_sizes().holds(tuning::rows_for_pairs, width * bytes);
  const auto write_pairs = goes_backwards ? passes.write_pairs_backwards : passes.write_pairs;
  const bool aligns = width >= tuning::aligned_store_width && (!overlaps || prefetches);
  RowBatch<Real> rows;
  rows.pipeline = pipeline, rows.width = width, rows.head = 0, rows.end = width & -lanes;
  rows.ahead = prefetches ? offset_ahead(has_long_batches ? 1 : most + overlaps,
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
    bool are_plain = true;  // every pivot is 0
    Index known = lesser(most + overlaps, lesser(capacity - slot, count - first));
    for (Index k = summed; NORMKIT_UNLIKELY(unknown.any() || has_pivots) && k < known; ++k) {
      if (unknown[slot + k] && !passes.measure(pipeline, job, first + k, rows.of + k, capacity))
        known = k;
      are_plain &= !beyond(rows.of[coefficient::minus_pivot * capacity + k], Real{0});
    }
    if (summed == 0 && known > 0) {
      rows.count = overlaps ? 1 : known;
      summed = (are_plain ? sum_plain : passes.sum)(rows, job);
    }
    Index written = 0;
    if (overlaps && summed > 0 && known > 1) {
      summed = write_and_sum(rows, job, known);
      written = lesser(summed, known - 1);
    }
    const Index done = rows.count = lesser(summed, wanted);
    if (done > 0) write_batch(rows, passes, written, are_plain ? write_pairs : nullptr);
    const bool is_due = (first + most) % tuning::rows_per_flush == 0 && first + most < count;
    if (is_due && job.flush != nullptr) job.flush->move_sums(job.flush);
    if (done < wanted) return first + done;
  }
  return count;
}
NORMKIT_END_DETAIL
