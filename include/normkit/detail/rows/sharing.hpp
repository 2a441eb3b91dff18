// The backward on contiguous rows. A few rows take or measure their statistics and sum their
// gradients. They are then written in pairs, which share each load and store of the parameters.
#ifndef NORMKIT_ROWS_SHARING
#define NORMKIT_ROWS_SHARING
#include "normkit/detail/rows/backward.hpp"

NORMKIT_BEGIN_DETAIL
// The tensor whose lines are worth having in L1 before they are written.
inline const Operand* written_next(Absent) { return nullptr; }
inline const Operand* written_next(const Operand& dx) {
  return dx.layout != nullptr ? &dx : nullptr;
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/sharing.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
inline constexpr bool requests_nearby = NORMKIT_TARGET >= tuning::near_prefetch_bits;

template <class Real> struct SharingRows {
  static constexpr Index capacity = Stats<Real>::capacity;

  // The lanes of each chunk from `start` to `end`: the first of every row, then the second.
  Reducer<Reduction::sum, Real> lanes[term::all];
  Index start, end;
  const void* pipeline;  // whose first parts are what the sums read
  Real* of;              // the coefficients of the first row
  Index first, count, width;
  Index ahead, nearby;       // the elements to what is requested from afar and from L2, or 0
  const Operand* requested;  // while summing
  bool are_plain;            // every pivot is 0, and nothing streams
  Real sums[term::all][reduced_together], errors[term::all][reduced_together];
  Real chunks[2 * reduced_together];  // a vector may be read from any of the first half
};

// Row by row, as the CPU then foresees the reads.
template <class Terms, class Real> void sum_rows(SharingRows<Real>& rows) {
  using Sum = ChunkSum<Terms, Mode::rows>;
  auto input = *static_cast<const typename Terms::Input*>(rows.pipeline);
  move_on(input, rows.first);
  constexpr Index bytes = sizeof *input.source.x.line();
  // Where nothing is to be requested, that is x itself, which costs less than a branch.
  const void* const requested = rows.requested->data;
  const Index pitch = rows.requested->pitch * bytes;
  const Index start = rows.start, last = rows.end, count = rows.count;
  Index row = 0, offset = rows.first * pitch;
  do {
    OneGroup<Real> group(rows.of + row, rows.capacity);
    Index i = start, k = row;
    do {
      const Index end = lesser(i + Sum::chunk, last), steps_end = end & -Sum::step;
      Sum sum;
      for (; i < steps_end; i += Sum::step) {
        if (requests_nearby) request_bytes<true, Sum::step * bytes>(requested, offset + i * bytes);
        sum.add_step(input, group, i);
      }
      sum.add_rest(input, group, steps_end, end);
      rows.lanes[term::products].set(k, fold_blocks<Sum::split, Sum::blocks>(sum.products));
      if constexpr (Terms::centred)
        rows.lanes[term::values].set(k, fold_blocks<Sum::split, Sum::blocks>(sum.values));
      k += count, i = end;
    } while (i < last);
    move_on(input, 1), offset += pitch;
  } while (++row < count);
}

template <class P, class Real, class A, class B>
NORMKIT_HOT void write_block(const P& p, const SharingRows<Real>& rows, A at, const B& weight,
                             B& dweight, B& dbias) {
  P row = p;
  for (const Real *of = rows.of, *const end = of + rows.count; of != end;
       ++of, move_on<false>(row, 1))
    write_block(row, OneGroup<Real>(of, rows.capacity), at, weight, dweight, dbias);
}

// A row and the next, with their coefficients in registers.
template <class P, class Real = typename P::Real> struct TwoRows {
  OneGroup<Real> first, second;
  P below;

  NORMKIT_HOT TwoRows(const P& p, const Real* of)
      : first(of, Stats<Real>::capacity), second(of + 1, Stats<Real>::capacity), below(p) {
    move_on<false>(below, 1);
  }
};

template <class P, class A, class B>
NORMKIT_HOT void write_block(const P& p, const TwoRows<P>& rows, A at, const B& weight, B& dweight,
                             B& dbias) {
  write_block(p, rows.first, at, weight, dweight, dbias);
  write_block(rows.below, rows.second, at, weight, dweight, dbias);
}

// First the partial blocks of all the rows. Then plain rows go in pairs, through a loop that tests
// nothing: rows that share parameters always add to partial sums. The others go one by one.
template <class P, class Real> void write_rows(const SharingRows<Real>& rows) {
  constexpr Index lanes = Block<Real>::lanes;
  P p = *static_cast<const P*>(rows.pipeline);
  move_on(p, rows.first);
  const Index width = rows.width, ahead = rows.ahead, nearby = rows.nearby;
  const Index head = width >= tuning::aligned_store_width ? head_of(p) : 0;
  const Index end = head + ((width - head) & -lanes);
  for (Index i = head > 0 ? 0 : end; NORMKIT_UNLIKELY(i < width);
       i = opaque(i < head ? end : width))
    write(p, rows,
          At<Real, Mode::rows, false, int>{i, static_cast<int>((i < head ? head : width) - i)});
  if (head == end) return;
  const Real *of = rows.of, *const last = of + rows.count;
  // With types that are known only at run time, pairs would gain little for their code.
  const Index paired = rows.are_plain && !P::has_any_floats ? rows.count & -2 : 0;
  for (const Real* const unpaired = of + paired; of != unpaired; of += 2, move_on<false>(p, 2)) {
    TwoRows<P> two(p, of);
    Index i = head;
    do {
      if (requests_nearby && nearby != 0)
        request<lanes, true>(p, opaque(i) + nearby),
            request<lanes, true>(two.below, opaque(i) + nearby);
      write(p, two, At<Real, Mode::plain, false>{i, {}});
    } while ((i += lanes) < end);
  }
  for (; of != last; ++of, move_on<false>(p, 1)) {
    OneGroup<Real> group(of, rows.capacity);
    Index i = head;
    do {
      if (ahead != 0) request<lanes>(p, opaque(i) + ahead);
      write(p, group, At<Real, Mode::rows, false>{i, {}, true});
    } while ((i += lanes) < end);
  }
}

// Adds the chunks that were just summed to each row's sum and its error, with a row in each lane.
template <class Real>
NORMKIT_HOT void add_chunks(SharingRows<Real>& rows, int which, Index entries) {
  using V = Vector<Real>;
  NORMKIT_ROLLED
  for (int k = 0; k < entries; k += V::lanes) rows.lanes[which].results(k).store(rows.chunks + k);
  for (Index row = 0; row < rows.count; row += V::lanes) {
    V total = V::load(rows.chunks + row), error = V::broadcast(0);
    Index k = row + rows.count;
    if (rows.start > 0)
      total = V::load(rows.sums[which] + row), error = V::load(rows.errors[which] + row), k = row;
    for (; k < entries; k += rows.count) carry(V::load(rows.chunks + k), total, error);
    total.store(rows.sums[which] + row), error.store(rows.errors[which] + row);
  }
}

// Completes the rows' coefficients. Keeps those before the first whose sums are too large.
template <class Real> NORMKIT_HOT void find_means(SharingRows<Real>& rows, const Job<Real>& job,
                                                  void (*sum)(SharingRows<Real>&), int terms) {
  using V = Vector<Real>;
  constexpr Index chunk = tuning::sum_depth * sum_lanes<Real>(true, Pass::sum_gradients);
  static_assert(tuning::sharing_bytes <= 4 * chunk * Index{sizeof(Real)},
                "Rows of several chunks come in pairs.");
  for (rows.start = 0; rows.start < job.width; rows.start = rows.end) {
    rows.end = lesser(rows.start + reduced_together / 2 * chunk, job.width);
    sum(rows);
    NORMKIT_ROLLED
    for (int which = 0; which < terms; ++which)
      add_chunks(rows, which, divide_up(rows.end - rows.start, chunk) * rows.count);
  }
  // The lanes beyond the rows overwrite nothing that is in use.
  unsigned too_large = 0;
  for (int k = 0; k < rows.count; k += V::lanes) {
    V products = V::load(rows.sums[term::products] + k);
    V values = terms > 1 ? V::load(rows.sums[term::values] + k) : V::broadcast(0);
    too_large |= to_means(job, products, values) << k;
    products.store(rows.of + coefficient::minus_projection * rows.capacity + k);
    values.store(rows.of + coefficient::gradient_mean * rows.capacity + k);
  }
  for (Index k = rows.count - 1; NORMKIT_UNLIKELY(too_large != 0) && k >= 0; --k) {
    if ((too_large >> k & 1U) != 0) rows.count = k;
  }
}

// The three passes of one pipeline.
template <class Real> struct RowPasses {
  AroundPivot<Real> measure;
  void (*sum)(SharingRows<Real>&);
  void (*write)(const SharingRows<Real>&);
  const Operand *x, *dx;
  int terms;  // RMSNorm has no sum of g
  bool has_fixed_parameters;
};

template <class Real> NORMKIT_NOINLINE Index run_passes(const void* pipeline,
                                                        const RowPasses<Real>& passes,
                                                        const Job<Real>& job) {
  constexpr Index capacity = Stats<Real>::capacity;
  const Index width = job.width, count = job.groups.count;
  // Wide rows that come from memory gain more by requesting the next than by sharing.
  const bool prefetches = job.traffic.prefetches && width >= tuning::aligned_store_width;
  Index most = passes.has_fixed_parameters && !prefetches ? 2 : 1;
  // A power of two, so that a batch never wraps round in the statistics.
  constexpr Index room = tuning::sharing_bytes / Index{sizeof(Real)};
  while (most > 1 && most < reduced_together && 2 * most * width <= room) most *= 2;
  SharingRows<Real> rows;
  for (int which = 0; which < passes.terms; ++which) rows.lanes[which].clear();
  for (Index k = 0; k < Index{2} * reduced_together; k += Vector<Real>::lanes)
    Vector<Real>::broadcast(0).store(rows.chunks + k);
  rows.pipeline = pipeline, rows.width = width;
  rows.ahead = prefetches ? passes.x->pitch + tuning::prefetch_elements : 0;
  const bool is_near = requests_nearby && passes.dx != nullptr && !passes.dx->streams &&
                       !prefetches && count > most && width <= tuning::near_prefetch_width;
  rows.nearby = is_near ? most * passes.x->pitch : 0;
  rows.requested = is_near ? passes.dx : passes.x;
  Stats<Real> stats;
  Marks unknown{};
  for (Index first = 0; first < count; first += most) {
    const Index slot = first & (capacity - 1), wanted = lesser(most, count - first);
    if (slot == 0)
      unknown = adopt_saved_stats(job.part(first, capacity), stats,
                                  lesser(job.largest_rstd, Range<Real>::steep));
    rows.of = stats.of[0] + slot, rows.first = first, rows.count = wanted;
    rows.are_plain = !job.traffic.streams;
    for (Index k = 0; unknown.from(slot) != 0 && k < rows.count; ++k) {
      if (unknown[slot + k] && !passes.measure(pipeline, job, first + k, rows.of + k, capacity))
        rows.count = k;
      rows.are_plain &= !beyond(rows.of[coefficient::minus_pivot * capacity + k], Real{0});
    }
    if (rows.count > 0) find_means(rows, job, passes.sum, passes.terms);
    if (rows.count > 0) passes.write(rows);
    const bool is_due = (first + most) % tuning::rows_per_flush == 0 && first + most < count;
    if (is_due && job.flush != nullptr) job.flush->move_sums(job.flush);
    if (rows.count < wanted) return first + rows.count;
  }
  return count;
}

// Returns the number of rows before the first that needs the second attempt.
template <class P, class Real>
std::enable_if_t<P::backward, Index> run_rows(const P& p, const Job<Real>& job) {
  const RowPasses<Real> passes{&MeasureOf<P>::around_pivot, &sum_rows<SumGradientsOf<P>, Real>,
                               &write_rows<P, Real>,        &p.source.x,
                               written_next(p.input.dx),    P::centred ? 2 : 1,
                               has_fixed_parameters(p)};
  return run_passes(&p, passes, job);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
