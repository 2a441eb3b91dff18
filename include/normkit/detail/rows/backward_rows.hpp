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
  Index head, end;     // of the whole blocks that are written
  Index ahead;         // the elements to what is requested, or 0
  bool pairs_request;  // or write_pairs leaves that to the CPU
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
  Marks (*measure_narrow)(const RowBatch<Real>&, const Job<Real>&, Marks& unknown) = nullptr;
  Sum sum_narrow = nullptr, sum_narrow_pivoted = nullptr, sum_and_write_pairs = nullptr;
  Sum run_early_terms = nullptr;
  Write write_pairs = nullptr;
  void (*write_column)(const RowBatch<Real>&, Index i) = nullptr;
  WriteAndSum overlap_in_cache = nullptr, overlap_from_memory = nullptr;
};

// For rows of so many bytes that have the same parameters.
template <class Real> NORMKIT_NOINLINE Turns backward_turns(const RowPasses<Real>& passes,
                                                            const Job<Real>& job, Index bytes,
                                                            bool suits_early_terms) {
  const Index width = job.width;
  if (job.traffic.prefetches) {
    if (passes.streams_pairs && width >= tuning::narrowest_pair_from_memory &&
        (job.traffic.is_near || (job.traffic.streams && job.rstd != nullptr)))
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
    const bool gains_early = job.traffic.leaves_second_level && width % passes.lanes == 0;
    if (width >= (!is_light     ? 2 * tuning::narrowest_overlap
                  : gains_early ? tuning::narrowest_overlap
                                : tuning::widest_in_columns<Real>)) {
      const Caches caches = cache_sizes();
      const Index room = bytes + (passes.terms - 1) * bytes / 8;  // dbias takes its share
      const bool holds_one = caches.holds(tuning::rows_for_singles, room);
      const Index wanted = suits_early_terms && job.traffic.leaves_second_level
                               ? tuning::rows_for_overlap_beyond_second_level
                               : tuning::rows_for_overlap;
      if (caches.holds(wanted, bytes)) return Turns::overlap;
      if (holds_one && suits_early_terms) return Turns::early;
      if (holds_one && is_light) return Turns::singly;
    }
  } else if (passes.sum_and_write_pairs && width >= tuning::narrowest_summed_pair) {
    return Turns::share;
  }
  static_assert(tuning::short_batch_elements<Real> / tuning::fewest_narrow_rows <=
                    chunk_of<Real>(true, Pass::sum_gradients),
                "A narrow row is one chunk.");
  const bool is_narrow = width * tuning::fewest_narrow_rows <= tuning::short_batch_elements<Real>;
  return is_narrow && passes.sum_narrow ? Turns::batches : Turns::share;
}

// The loop that both sums and writes the rows of a batch, if there is one.
template <class Real> NORMKIT_INLINE auto one_loop_of(const RowPasses<Real>& passes, Turns turns) {
  return turns == Turns::share   ? passes.sum_and_write_pairs
         : turns == Turns::early ? passes.run_early_terms
                                 : nullptr;
}

struct Batching {
  Index rows;       // a power of two, so that a batch never wraps round in the statistics
  Index requested;  // from a row that is written to the one that is requested
};

// Long batches share their partial blocks and their way through run_passes. But rows from memory
// need a loop that sums and writes them, and those that are measured first should stay in L1.
template <class Real>
NORMKIT_INLINE Batching batching(const RowPasses<Real>& passes, const Job<Real>& job, Turns turns) {
  const bool overlaps = turns == Turns::overlap, were_saved = job.rstd != nullptr;
  const bool has_one_loop = overlaps || one_loop_of(passes, turns);
  const bool is_long = job.traffic.prefetches
                           ? has_one_loop && were_saved
                           : has_one_loop || (were_saved && turns != Turns::batches);
  if (!is_long && turns == Turns::singly) return {1, 1};
  const Index elements = is_long ? tuning::long_batch_elements : tuning::short_batch_elements<Real>;
  const Index most = is_long ? tuning::rows_per_flush : reduced_together;
  Index rows = 2;
  while (rows < most && 2 * rows * job.width <= elements) rows *= 2;
  return {rows, !is_long ? rows + overlaps : overlaps ? 1 : 2};
}

// Makes the whole blocks of a batch's first row start with a register of that tensor.
template <class Real>
NORMKIT_INLINE void align(RowBatch<Real>& rows, const Operand& tensor, Index lanes) {
  const Index bytes = tensor.bytes_as<Real>();
  const auto start = address_of(tensor.data, rows.first * tensor.pitch * bytes);
  rows.head = head_at<Real>(start, bytes, lanes, tensor.streams());
  rows.end = rows.head + ((rows.width - rows.head) & -lanes);
}

// Those of the first `count` rows, which are then all that the batch has.
template <class Real> NORMKIT_NOINLINE void write_partial_blocks(RowBatch<Real>& rows,
                                                                 const RowPasses<Real>& passes,
                                                                 Index count) {
  rows.count = count;
  if (count == 0) return;
  if (rows.head > 0) passes.write_part(rows, 0, static_cast<int>(rows.head));
  if (rows.end < rows.width)
    passes.write_part(rows, rows.end, static_cast<int>(rows.width - rows.end));
}

// The whole blocks of some rows. Wide ones start with their `warm` end, which is still in L1.
template <class Real> NORMKIT_INLINE void write_whole_blocks(RowBatch<Real>& rows,
                                                             typename RowPasses<Real>::Write write,
                                                             Index from, Index to, Index warm) {
  if (from == to) return;
  if (warm == 0) return write(rows, from, to);
  const Index head = rows.head, end = rows.end;
  rows.head = end - warm, write(rows, from, to);
  rows.end = rows.head, rows.head = head, write(rows, from, to);
  rows.end = end;
}

// The same in pairs, where the rows `are_plain`. A whole batch of short ones goes in columns.
template <class Real>
NORMKIT_NOINLINE void write_whole_rows(RowBatch<Real>& rows, const RowPasses<Real>& passes,
                                       Index from, Index to, bool are_plain, Index warm) {
  if (rows.head == rows.end) return;
  const Index paired = are_plain && passes.write_pairs ? (to - from) & -2 : 0;
  if (paired > 0 && to - from == rows.count && passes.write_column && rows.ahead == 0 &&
      rows.width <= tuning::widest_in_columns<Real>) {
    for (Index i = rows.head; i < rows.end; i += passes.lanes) passes.write_column(rows, i);
    return;
  }
  write_whole_blocks(rows, passes.write_pairs, from, from + paired, warm);
  write_whole_blocks(rows, passes.write_singly, from + paired, to, warm);
}

// Sums and writes a batch's rows, as many at a time as stay in L1. Those that have a bit in
// `pivots` go singly. Returns the first whose sums are too large, or else the count.
template <class Real>
NORMKIT_INLINE Index sum_then_write(RowBatch<Real>& rows, const Job<Real>& job,
                                    const RowPasses<Real>& passes, Turns turns,
                                    std::uint64_t pivots, Index warm) {
  const auto both = one_loop_of(passes, turns);
  const bool takes_all = turns == Turns::batches || (both && pivots == 0);
  const Index count = rows.count, together = takes_all ? count : turns == Turns::share ? 2 : 1;
  // After whole blocks that stream, they would take up to a third of the time (Zen 5).
  const bool parts_go_first = !both && together >= count;
  const bool has_parts = rows.end - rows.head < rows.width;
  Index done = 0;
  for (Index end = 0; done == end && end < count; pivots >>= together) {
    end = lesser(end + together, count);
    const bool are_plain = (pivots & ((std::uint64_t{1} << together) - 1)) == 0;
    if (are_plain && both && end - done > 1) done = both(rows, job, done, end & -2);
    if (done == end) continue;
    const auto of_batch = are_plain ? passes.sum_narrow : passes.sum_narrow_pivoted;
    const auto sum = turns == Turns::batches && of_batch ? of_batch : passes.sum;
    const Index first = done;
    done = sum(rows, job, first, end);
    if (has_parts && parts_go_first) write_partial_blocks(rows, passes, done);
    write_whole_rows(rows, passes, first, done, are_plain, warm);
  }
  if (has_parts && !parts_go_first) write_partial_blocks(rows, passes, done);
  return done;
}

// The same for the `wanted` rows, each as the next is summed. The first may be `summed` already.
template <class Real> NORMKIT_INLINE Index write_while_summing(RowBatch<Real>& rows,
                                                               const Job<Real>& job,
                                                               const RowPasses<Real>& passes,
                                                               Index summed, Index wanted) {
  if (summed == 0 && (rows.count == 0 || passes.sum(rows, job, 0, 1) == 0)) return 0;
  const auto overlap =
      job.traffic.prefetches ? passes.overlap_from_memory : passes.overlap_in_cache;
  summed = rows.count > 1 ? overlap(rows, job) : 1;
  if (summed == rows.count && summed <= wanted) passes.write_singly(rows, summed - 1, summed);
  write_partial_blocks(rows, passes, lesser(summed, wanted));
  return summed;
}

struct RowTraits {
  bool has_fixed_parameters, suits_early_terms;
};

// Returns the number of rows before the first that needs the second attempt.
template <class Real> NORMKIT_NOINLINE Index run_passes(const void* pipeline, const Job<Real>& job,
                                                        const RowPasses<Real>& passes,
                                                        const Operand& x, const Operand& aligned,
                                                        RowTraits traits) {
  constexpr Index capacity = Stats<Real>::capacity;
  const Index width = job.width, count = job.groups.count, lanes = passes.lanes;
  const Index bytes = x.bytes_as<Real>();
  const bool prefetches = job.traffic.prefetches;
  const auto [has_fixed_parameters, suits_early_terms] = traits;
  const Turns turns = has_fixed_parameters
                          ? backward_turns(passes, job, width * bytes, suits_early_terms)
                          : Turns::singly;
  const bool overlaps = turns == Turns::overlap;
  const auto [most, requested] =
      has_fixed_parameters ? batching(passes, job, turns) : Batching{1, 1};
  const bool leaves_first_level = !prefetches && width > tuning::long_row_width &&
                                  !cache_sizes().holds(tuning::rows_for_plain_order, width * bytes);
  const Index warm = leaves_first_level ? lesser(tuning::warm_elements, width / 2) & -lanes : 0;
  const bool aligns = is_worth_aligning(aligned, width) && (!overlaps || prefetches);
  const bool measures_batches = passes.measure_narrow && (job.rstd == nullptr || passes.terms > 1);
  const RowKind of_plain_forward{passes.terms > 1, true, true, false, false, false, false, false};
  RowBatch<Real> rows;
  rows.pipeline = pipeline, rows.width = width, rows.head = 0, rows.end = width & -lanes;
  rows.ahead =
      prefetches ? offset_ahead(requested, tuning::prefetch_bytes / 2 / bytes, width, x.pitch) : 0;
  if (job.feed != nullptr && job.feed->to_later_run != 0) rows.ahead = job.feed->to_later_run;
  rows.pairs_request = !job.traffic.is_near || width < tuning::narrowest_pair_from_memory;
  Stats<Real> stats;
  Marks unknown{}, pivoted{};
  Index summed = 0;  // of a batch's rows, and with `overlaps` of the first of the next
  for (Index first = 0; first < count; first += most, summed -= most) {
    const Index slot = first & (capacity - 1), wanted = lesser(most, count - first);
    rows.of = stats.of[0] + slot, rows.first = first;
    if (slot == 0) {
      unknown = passes.adopt_saved_stats(job.part(first, capacity), stats,
                                         lesser(job.largest_rstd, Range<Real>::steep));
      rows.count = lesser(capacity, count - first);
      pivoted = measures_batches && unknown.any() && goes_in_batches(job, x, of_plain_forward)
                    ? passes.measure_narrow(rows, job, unknown)
                    : Marks{};
    }
    if (aligns && (first == 0 || (aligned.pitch & (lanes - 1)) != 0)) align(rows, aligned, lanes);
    std::uint64_t pivots = pivoted.from(slot) & ((std::uint64_t{1} << most) - 1);
    Index known = lesser(most + overlaps, lesser(capacity - slot, count - first));
    for (Index k = summed; NORMKIT_UNLIKELY(unknown.any()) && k < known; ++k) {
      if (!unknown[slot + k]) continue;
      if (!passes.measure(pipeline, job, first + k, rows.of + k, capacity)) known = k;
      if (beyond(rows.of[coefficient::minus_pivot * capacity + k], Real{0}))
        pivots |= std::uint64_t{1} << k;
    }
    rows.count = known;
    summed = overlaps ? write_while_summing(rows, job, passes, summed, wanted)
                      : sum_then_write(rows, job, passes, turns, pivots, warm);
    const bool is_due = (first + most) % tuning::rows_per_flush == 0 && first + most < count;
    if (is_due && job.feed != nullptr) job.feed->move_sums(job.feed);
    if (summed < wanted) return first + summed;
  }
  return count;
}
NORMKIT_END_DETAIL
