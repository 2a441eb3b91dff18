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
  AroundPivot<Real> measure;
  Index (*sum)(RowBatch<Real>&, const Job<Real>&);
  void (*write)(const RowBatch<Real>&);
  Index pitch;     // of x
  Index distance;  // of requests, in elements
  int terms;       // RMSNorm has no sum of g
  bool has_fixed_parameters;
  // Shorter ways, where the pipeline has them and the rows allow.
  void (*sum_narrow)(RowBatch<Real>&) = nullptr;
  void (*write_pairs)(const RowBatch<Real>&, Index count, Index head, Index end) = nullptr;
  Index (*write_and_sum)(const RowBatch<Real>&, const Job<Real>&, Index count) = nullptr;
  bool streams_pairs = false;
};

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

template <class Real> NORMKIT_NOINLINE Index run_passes(const void* pipeline,
                                                        const RowPasses<Real>& passes,
                                                        const Job<Real>& job) {
  constexpr Index capacity = Stats<Real>::capacity;
  const Index width = job.width, count = job.groups.count;
  const bool overlaps = passes.has_fixed_parameters && passes.write_and_sum;
  const bool prefetches = job.traffic.prefetches;
  // Long rows from memory gain more by going singly than by sharing.
  const bool goes_singly =
      prefetches && width >= tuning::aligned_store_width && !overlaps && !passes.streams_pairs;
  const bool shares = passes.has_fixed_parameters && !goes_singly;
  // Rows from memory that must be measured first come in small batches, requested one ahead.
  const bool has_long_batches = overlaps && (!prefetches || job.rstd != nullptr);
  const Index most =
      has_long_batches
          ? rows_in_batch(width, tuning::overlap_batch_elements, tuning::rows_per_flush)
      : shares ? rows_in_batch(width, tuning::sharing_bytes / Index{sizeof(Real)}, reduced_together)
               : 1;
  static_assert(tuning::sharing_bytes / Index{sizeof(Real)} / tuning::fewest_narrow_rows <=
                    chunk_of<Real>(true, Pass::sum_gradients),
                "A narrow row is one chunk.");
  const bool only_pairs = passes.write_pairs && shares && !overlaps;
  RowBatch<Real> rows;
  const bool are_narrow = passes.sum_narrow && !overlaps && most >= tuning::fewest_narrow_rows;
  for (int which = 0; are_narrow && which < passes.terms; ++which) rows.lanes[which].clear();
  rows.pipeline = pipeline, rows.width = width, rows.written = 0,
  rows.aligns = !overlaps || prefetches;
  rows.ahead = prefetches ? offset_ahead(has_long_batches ? 1 : most + overlaps, passes.distance,
                                         width, passes.pitch)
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
    rows.are_plain = true;
    Index known = lesser(most + overlaps, lesser(capacity - slot, count - first));
    for (Index k = summed; NORMKIT_UNLIKELY(unknown.any()) && k < known; ++k) {
      if (unknown[slot + k] && !passes.measure(pipeline, job, first + k, rows.of + k, capacity))
        known = k;
      rows.are_plain &= !beyond(rows.of[coefficient::minus_pivot * capacity + k], Real{0});
    }
    if (summed == 0) {
      rows.count = overlaps ? lesser<Index>(known, 1) : known;
      if (rows.count > 0)
        rows.count = are_narrow && rows.are_plain ? find_narrow_means(rows, job, passes)
                                                  : passes.sum(rows, job);
      summed = rows.count;
    }
    if (overlaps) {
      if (summed > 0 && known > 1) summed = passes.write_and_sum(rows, job, known);
      rows.written = lesser(summed, known - 1), rows.count = lesser(summed, wanted);
    }
    if (rows.count == most && only_pairs && rows.are_plain) {
      passes.write_pairs(rows, most, 0, width);
    } else if (rows.count > 0) {
      passes.write(rows);
    }
    const bool is_due = (first + most) % tuning::rows_per_flush == 0 && first + most < count;
    if (is_due && job.flush != nullptr) job.flush->move_sums(job.flush);
    if (rows.count < wanted) return first + rows.count;
  }
  return count;
}

// Returns the number of rows before the first that needs the second attempt.
template <class P, class Real>
std::enable_if_t<P::backward, Index> run_rows(const P& p, const Job<Real>& job) {
  RowPasses<Real> passes{&around_pivot<MeasureOf<P>, Real>,
                         &sum_rows<SumGradientsOf<P>, Real>,
                         &write_rows<typename WrittenAs<P>::Type, Real>,
                         p.source.x.pitch,
                         tuning::prefetch_bytes / 2 / p.source.x.element_bytes(),
                         P::centred ? 2 : 1,
                         has_fixed_parameters(p)};
  // With types that are known only at run time, these would gain little for their code.
  if constexpr (!P::has_any_floats) {
    passes.sum_narrow = &sum_narrow_gradients<SumGradientsOf<P>, Real>;
    if (job.width % Block<Real>::lanes == 0 && aligning_head(p, job.width) == 0)
      passes.write_pairs = &write_pairs<P, Real>;
  }
  if (NORMKIT_UNLIKELY(job.traffic.prefetches)) {
    if constexpr (may_overlap<P>) {
      passes.streams_pairs = streams_pairs<P> && job.traffic.streams && job.rstd != nullptr &&
                             job.width > tuning::widest_overlap;
      if (!passes.streams_pairs &&
          job.width * p.source.x.element_bytes() >= tuning::narrowest_overlap_bytes)
        passes.write_and_sum = &write_and_sum<true, P, Real>;
    }
  } else if constexpr (may_overlap_in_cache<P>) {
    if (job.width >= tuning::narrowest_overlap * (has_wide_registers && !P::centred ? 1 : 2) &&
        job.width <= tuning::widest_overlap / (has_wide_registers && job.traffic.is_roomy ? 1 : 2))
      passes.write_and_sum = &write_and_sum<false, P, Real>;
  }
  return run_passes(&p, passes, job);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
