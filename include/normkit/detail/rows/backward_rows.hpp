// The order of a backward's passes over contiguous rows, which is the same for all types.
#ifndef NORMKIT_ROWS_BACKWARD_ROWS
#define NORMKIT_ROWS_BACKWARD_ROWS
#include "normkit/detail/rows/backward_passes.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/backward_rows.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// The passes of one pipeline.
template <class Real> struct RowPasses {
  using WriteAndSum = Index (*)(const RowBatch<Real>&, const Job<Real>&, Index count);

  int terms;  // RMSNorm has no sum of g
  AroundPivot<Real> measure;
  Index (*sum)(RowBatch<Real>&, const Job<Real>&);
  void (*write_part)(const RowBatch<Real>&, Index i, int count);
  void (*write_singly)(const RowBatch<Real>&, Index from, Index to);
  // Shorter ways, where the pipeline has them.
  void (*sum_narrow)(RowBatch<Real>&) = nullptr;
  void (*write_pairs)(const RowBatch<Real>&, Index from, Index to) = nullptr;
  WriteAndSum overlap_in_cache = nullptr, overlap_from_memory = nullptr;
  bool streams_pairs = false;
};

template <class P, class Real = typename P::Real> constexpr RowPasses<Real> make_passes() {
  using Writer = typename WrittenAs<P>::Type;
  RowPasses<Real> passes{P::centred ? 2 : 1, &around_pivot<MeasureOf<P>, Real>,
                         &sum_rows<SumGradientsOf<P>, Real>, &write_part<Writer, Real>,
                         &write_singly<Writer, Real>};
  // With types that are known only at run time, these would gain little for their code.
  if constexpr (!P::has_any_floats) {
    passes.sum_narrow = &sum_narrow_gradients<SumGradientsOf<P>, Real>;
    passes.write_pairs = &write_pairs<P, Real>;
  }
  if constexpr (may_overlap_in_cache<P>) passes.overlap_in_cache = &write_and_sum<false, P, Real>;
  if constexpr (may_overlap<P>) passes.overlap_from_memory = &write_and_sum<true, P, Real>;
  passes.streams_pairs = streams_pairs<P>;
  return passes;
}
template <class P> inline constexpr auto passes_of = make_passes<P>();

template <class Real>
NORMKIT_HOT Turns turns_for(const RowPasses<Real>& passes, const Job<Real>& job, Index bytes) {
  const Index width = job.width;
  if (job.traffic.prefetches) {
    if (passes.streams_pairs && job.traffic.streams && job.rstd != nullptr &&
        width > tuning::widest_streamed_overlap)
      return Turns::share;
    if (passes.overlap_from_memory && width * bytes >= tuning::narrowest_overlap_bytes)
      return Turns::overlap;
    return width >= tuning::aligned_store_width ? Turns::singly : Turns::share;
  }
  if (!passes.overlap_in_cache ||
      width < tuning::narrowest_overlap * (has_wide_registers ? passes.terms : 2))
    return Turns::share;
  const Caches caches = cache_sizes();
  if (caches.holds(tuning::rows_for_overlap, width * bytes)) return Turns::overlap;
  const bool stays = caches.holds(tuning::rows_for_singles[passes.terms - 1], width * bytes);
  return has_wide_registers && stays ? Turns::singly : Turns::share;
}

// Does for narrow rows what sum_rows does for any.
template <class Real> NORMKIT_HOT Index find_narrow_means(RowBatch<Real>& rows,
                                                          const Job<Real>& job,
                                                          const RowPasses<Real>& passes) {
  using V = Vector<Real>;
  passes.sum_narrow(rows);
  // The lanes beyond the rows overwrite nothing that is in use.
  unsigned too_large = 0;
  Real* const of = rows.of;
  const Index count = rows.count;
  for (int k = 0; k < count; k += V::lanes) {
    V products = rows.lanes[term::products].results(k);
    V values = passes.terms > 1 ? rows.lanes[term::values].results(k) : V::broadcast(0);
    too_large |= to_means(job, products, values) << k;
    products.store(of + coefficient::minus_projection * rows.capacity + k);
    values.store(of + coefficient::gradient_mean * rows.capacity + k);
  }
  Index good = NORMKIT_LIKELY(too_large == 0) ? count : 0;
  while (good < count && (too_large >> good & 1U) == 0) ++good;
  return good;
}

// A power of two, so that a batch never wraps round in the statistics.
NORMKIT_HOT Index rows_in_batch(Index width, Index elements, Index most) {
  Index rows = 2;
  while (rows < most && 2 * rows * width <= elements) rows *= 2;
  return rows;
}

// Makes the whole blocks of a batch's first row start with a register of that tensor.
template <class Real> NORMKIT_HOT void align(RowBatch<Real>& rows, const Operand& tensor) {
  const Index bytes = tensor.bytes_as<Real>();
  const auto start = address_of(tensor.data, rows.first * tensor.pitch * bytes);
  rows.head = head_at<Real>(start, bytes, tensor.streams);
  rows.end = rows.head + ((rows.width - rows.head) & -Block<Real>::lanes);
}

// First the partial blocks of all the rows. Then, after those whose whole blocks are `written`,
// plain rows go in pairs and the others one by one.
template <class Real> NORMKIT_HOT void write_batch(const RowBatch<Real>& rows,
                                                   const RowPasses<Real>& passes, Index written,
                                                   bool are_plain) {
  if (rows.head > 0) passes.write_part(rows, 0, static_cast<int>(rows.head));
  if (rows.end < rows.width)
    passes.write_part(rows, rows.end, static_cast<int>(rows.width - rows.end));
  if (rows.head == rows.end) return;
  const Index paired = are_plain && passes.write_pairs ? (rows.count - written) & -2 : 0;
  if (paired > 0) passes.write_pairs(rows, written, written + paired);
  if (written + paired < rows.count) passes.write_singly(rows, written + paired, rows.count);
}

template <class Real> NORMKIT_NOINLINE Index run_passes(const void* pipeline, const Job<Real>& job,
                                                        const RowPasses<Real>& passes,
                                                        const Operand& x, const Operand& aligned,
                                                        bool has_fixed_parameters) {
  constexpr Index capacity = Stats<Real>::capacity, lanes = Block<Real>::lanes;
  const Index width = job.width, count = job.groups.count, bytes = x.bytes_as<Real>();
  const bool prefetches = job.traffic.prefetches;
  const Turns turns = has_fixed_parameters ? turns_for(passes, job, bytes) : Turns::singly;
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
  const auto write_and_sum = prefetches ? passes.overlap_from_memory : passes.overlap_in_cache;
  const bool aligns = width >= tuning::aligned_store_width && (!overlaps || prefetches);
  RowBatch<Real> rows;
  const bool are_narrow = passes.sum_narrow && !overlaps && most >= tuning::fewest_narrow_rows;
  for (int which = 0; are_narrow && which < passes.terms; ++which) rows.lanes[which].clear();
  rows.pipeline = pipeline, rows.width = width;
  // Wide pairs are written from their end, which is still in L1.
  rows.step = cache_sizes().holds(tuning::rows_for_pairs, width * bytes) ? lanes : -lanes;
  rows.head = 0, rows.end = width & -lanes;
  rows.ahead = prefetches ? offset_ahead(has_long_batches ? 1 : most + overlaps,
                                         tuning::prefetch_bytes / 2 / bytes, width, x.pitch)
                          : 0;
  Stats<Real> stats;
  Marks unknown{};
  Index summed = 0;  // of a batch's rows, and with `overlaps` of the first of the next
  for (Index first = 0; first < count; first += most, summed -= most) {
    const Index slot = first & (capacity - 1), wanted = lesser(most, count - first);
    if (slot == 0)
      unknown = adopt_saved_stats(job.part(first, capacity), stats,
                                  lesser(job.largest_rstd, Range<Real>::steep));
    rows.of = stats.of[0] + slot, rows.first = first;
    if (aligns && (first == 0 || aligned.pitch % lanes != 0)) align(rows, aligned);
    bool are_plain = true;  // every pivot is 0
    Index known = lesser(most + overlaps, lesser(capacity - slot, count - first));
    for (Index k = summed; NORMKIT_UNLIKELY(unknown.any()) && k < known; ++k) {
      if (unknown[slot + k] && !passes.measure(pipeline, job, first + k, rows.of + k, capacity))
        known = k;
      are_plain &= !beyond(rows.of[coefficient::minus_pivot * capacity + k], Real{0});
    }
    if (summed == 0 && known > 0) {
      rows.count = overlaps ? 1 : known;
      summed =
          are_narrow && are_plain ? find_narrow_means(rows, job, passes) : passes.sum(rows, job);
    }
    Index written = 0;
    if (overlaps && summed > 0 && known > 1) {
      summed = write_and_sum(rows, job, known);
      written = lesser(summed, known - 1);
    }
    const Index done = rows.count = lesser(summed, wanted);
    if (done > 0) write_batch(rows, passes, written, are_plain);
    const bool is_due = (first + most) % tuning::rows_per_flush == 0 && first + most < count;
    if (is_due && job.flush != nullptr) job.flush->move_sums(job.flush);
    if (done < wanted) return first + done;
  }
  return count;
}

// Returns the number of rows before the first that needs the second attempt.
template <class P, class Real>
std::enable_if_t<P::backward, Index> run_rows(const P& p, const Job<Real>& job) {
  const Operand* aligned = &p.source.x;
  if constexpr (!is_none<decltype(p.input.dx)>) aligned = &p.input.dx;
  return run_passes(&p, job, passes_of<P>, p.source.x, *aligned, has_fixed_parameters(p));
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
