// The order of work on contiguous rows. They go in batches, which share one square root.
#ifndef NORMKIT_ROWS_BATCHES
#define NORMKIT_ROWS_BATCHES
#include "normkit/detail/rows/loops.hpp"
#include "normkit/detail/stats/find.hpp"

NORMKIT_BEGIN_DETAIL
// The passes of one pipeline.
template <class Real> struct RowKernels {
  Kernel<RowStats<Real>> measure, sum_gradients, write;
  Index element_bytes;
  bool may_lead;  // a batch may be measured before the last one is written
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/batches.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// The sums of a batch on their way from the lanes of chunks to their totals. Up to `together` rows
// share the additions across their lanes.
template <class Real, bool Centred> struct BatchSums {
  using V = Vector<Real>;
  static constexpr Index together = reduced_together / (Centred ? 2 : 1);

  Reducer<Reduction::sum, Real> reducer;
  Real totals[reduced_together];
  Real errors[reduced_together];

  NORMKIT_INLINE void put(Index k, const Sums<Real>& sums) {
    reducer.put(k, sums.products);
    if constexpr (Centred) reducer.put(together + k, sums.values);
  }
  NORMKIT_NOINLINE void add_chunk(Index rows, bool is_first, Real* products, Real* values) {
    V zero = V::broadcast(0);
    for (Index k = rows; k < together; ++k) put(k, {zero, zero});
    for (int k = 0; k < reduced_together; k += V::lanes) {
      V total = reducer.results(k), error = zero;
      if (!is_first) {
        V sum = total;
        carry(sum, total = V::load(totals + k), error = V::load(errors + k));
      }
      total.store(totals + k);
      error.store(errors + k);
    }
    std::memcpy(products, totals, together * sizeof(Real));
    if (Centred) std::memcpy(values, totals + reduced_together - together, together * sizeof(Real));
  }
};

// Sets the sums of a batch.
template <class Terms, class Real>
void sum_rows(const void* pipeline, const Tile& tile, RowStats<Real>& stats) {
  using Sum = ChunkSum<Terms, Mode::rows>;
  using Batch = BatchSums<Real, Terms::centred>;
  auto input = *static_cast<const typename Terms::Input*>(pipeline);
  Advance advance{{}, tile.first_line};
  input.visit(advance);
  if constexpr (Terms::keeps) {
    if (!input.stashes) advance(input.kept, "sum", Pass::write);
    input.kept.is_kept = tile.is_kept;
  }
  const Index width = tile.lanes;
  Batch batch;
  for (Index first = 0; first < tile.lines; first += Batch::together) {
    const Index rows = lesser(Batch::together, tile.lines - first);
    for (Index i = 0; i < width; i += Sum::chunk) {
      for (Index k = 0; k < rows; ++k) {
        OneGroup<Real, coefficient::gradient_mean> group;
        group.take(stats, first + k);
        batch.put(k, Sum::of(input, group, first + k, i, width));
      }
      batch.add_chunk(rows, i == 0, stats.sum(term::products) + first,
                      stats.sum(term::values) + first);
    }
  }
}

template <bool Centred, class Real> class Batches {
 public:
  // `pitch` is that of x.
  NORMKIT_INLINE Batches(const void* pipeline, const RowKernels<Real>& kernels,
                         const Job<Real>& job, Index pitch)
      : pipeline_(pipeline), kernels_(kernels), job_(job), size_(tuning::batch_rows) {
    while (size_ > 1 && size_ * job.width * kernels.element_bytes > tuning::batch_bytes) size_ /= 2;
    lead_ = size_ > 1 && kernels.may_lead ? size_ : 0;
    tile_ = whole_rows({}, job.width, job.beyond_cache ? (size_ + lead_) * pitch : 0);
  }

  // The rows from `first` on. With `is_kept`, they have been measured before. A batch is written
  // only after the next is measured, so that nothing waits for a square root.
  NORMKIT_NOINLINE void forward(const GroupRange& groups, Index first = 0, bool is_kept = false) {
    bool is_ordinary[2] = {};
    for (Index row = first, k = 0; row < groups.count + lead_; row += size_, k ^= 1) {
      if (row < groups.count) {
        open(groups, row, k, row < first + 2 * size_);
        tile_.is_kept = is_kept;
        is_ordinary[k] = measure_stats<Centred>(job_, stats_[k], tile_.groups, {&measure, this});
      }
      if (row - lead_ < first) continue;
      const Index ready = lead_ > 0 ? k ^ 1 : k;
      tile_.select(groups, row - lead_, size_);
      write(stats_[ready], is_ordinary[ready]);
    }
  }

  // Takes over from a row that was measured alone and left a doubt. A batch can mend only a pivot.
  NORMKIT_NOINLINE void forward_after_doubt(const GroupRange& groups, Index row) {
    if (Centred) forward({groups.first, groups.stride, row + 1}, row, true);
    if (!Centred) job_.second_attempt(pipeline_, job_, row, {groups[row], 1, 1});
    if (row + 1 < groups.count) forward(groups, row + 1);
  }

  NORMKIT_NOINLINE void backward(const GroupRange& groups) {
    RowStats<Real>& stats = stats_[0];
    for (Index row = 0; row < groups.count; row += size_) {
      open(groups, row, 0, row == 0);
      const bool is_ordinary = find_stats<Centred>(job_, stats, tile_.groups, {&measure, this}) &&
                               !steep_groups<Real>(stats, tile_.lines).any();
      if (is_ordinary) kernels_.sum_gradients(pipeline_, tile_, stats);
      write(stats,
            is_ordinary && !estimate_gradient_means<Centred>(job_, stats, tile_.lines).any());
    }
  }

 private:
  // A centred norm's batch may set only half of its sums, but whole vectors of them are loaded.
  NORMKIT_INLINE void open(const GroupRange& groups, Index row, Index k, bool is_new) {
    tile_.select(groups, row, size_);
    measured_ = &stats_[k];
    if (Centred && is_new) stats_[k] = {};
    for (int i = 0; Centred && i < tuning::batch_rows; i += Vector<Real>::lanes) {
      Vector<Real>::broadcast(-pinned(Real{0})).store(stats_[k].of[coefficient::minus_pivot] + i);
    }
  }
  static void measure(void* batches) {
    auto& self = *static_cast<Batches*>(batches);
    self.kernels_.measure(self.pipeline_, self.tile_, *self.measured_);
    self.tile_.is_kept = true;
  }
  NORMKIT_INLINE void write(RowStats<Real>& stats, bool is_ordinary) {
    if (NORMKIT_LIKELY(is_ordinary)) return kernels_.write(pipeline_, tile_, stats);
    job_.second_attempt(pipeline_, job_, tile_.first_line, tile_.groups);
  }

  RowStats<Real> stats_[2];
  RowStats<Real>* measured_;
  const void* pipeline_;
  const RowKernels<Real>& kernels_;
  const Job<Real>& job_;
  Tile tile_;
  Index size_, lead_;
};
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
