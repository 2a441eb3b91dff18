// The loop over contiguous rows, for both norms and both directions. Rows go in batches: the sweep
// that writes a row of one batch also measures a row of the next, so that reading and writing
// overlap, and a batch shares one reduction and one square root.

template <class S> class RowPipeline {
 public:
  using Real = typename S::Real;

  static void run(const Job<Real>& job, const Rows<Real>& rows) {
    typename Steps::Scratch scratch;
    State state;
    RowPipeline pipeline{Steps{job, rows, scratch}, state};
    pipeline.run_batches();
    if (job.stream) Memory<float>::end_streaming();
  }

 private:
  using Steps = std::conditional_t<S::backward, BackwardRows<S>, ForwardRows<S>>;
  using RowSums = typename Steps::RowSums;
  static constexpr Index lanes = tuning::lanes;
  static constexpr Index spacing = lanes * lanes;

  struct State {
    Groups<Real> groups;
    Real totals[term::count * spacing];  // a block for each term and row
    Real errors[term::count * spacing];
    GroupRange range;
    Index first_row;
  };

  Steps steps_;
  State& state_;

  RowPipeline(const Steps& steps, State& state) : steps_(steps), state_(state) {}

  // A power of two, so that batches end where the parameter gradients are flushed.
  static NORMKIT_INLINE int batch_rows(Index width) {
    constexpr Index bytes = sizeof(typename S::X) * (S::backward ? 2 : 1);
    int rows = tuning::lanes;
    while (rows > 1 && rows * width * bytes > tuning::batch_bytes) rows /= 2;
    return rows;
  }

  NORMKIT_INLINE void run_batches() {
    const Job<Real>& job = steps_.job;
    const Rows<Real>& rows = steps_.rows;
    const int batch = batch_rows(rows.width);
    const bool usual = steps_.is_usual();
    bool rescaled = false;
    int ready = 0;
    for (Index next = 0;; next += ready) {
      const int fresh = static_cast<int>(lesser<Index>(batch, rows.count - next));
      const int to_write = job.writes ? ready : 0;
      const int to_measure = job.measures ? fresh : 0;
      if (usual && !rescaled) {
        sweep_batch<true>(next - ready, to_write, next, to_measure);
      } else {
        sweep_batch<false>(next - ready, to_write, next, to_measure);
      }
      if (to_write > 0) steps_.finish_batch(next);
      if (fresh == 0) return;

      const Index stride = rows.stride[role::group];
      state_.first_row = next;
      state_.range = {rows.first_group + next * stride, stride, fresh};
      if (job.measures) reduce();
      open_groups<Real, S::backward>(job, state_.groups, state_.range);
      rescaled = conclude(job, state_.groups, state_.range, {&remeasure, this});
      ready = fresh;
    }
  }

  NORMKIT_INLINE void reduce() const {
    for (int k = 0; k < term::count; ++k) {
      if (!RowSums::uses(k)) continue;
      reduce_blocks<Reduction::sum>(state_.totals + k * spacing, state_.range.count,
                                    state_.groups.sum[k]);
    }
  }

  template <bool Usual> NORMKIT_NOINLINE void sweep_batch(Index written, int to_write,
                                                          Index measured, int to_measure) const {
    for (int lane = 0; lane < greater(to_write, to_measure); ++lane) {
      const bool writes = lane < to_write;
      const bool measures = lane < to_measure;
      sweep<Usual>(steps_.template writer<Usual>(writes ? written + lane : 0, state_.groups, lane),
                   writes, steps_.template reader<Usual>(measures ? measured + lane : 0, lane),
                   measures, lane);
      if (writes) steps_.finish_row(written + lane);
    }
  }

  // Sums always run from the row's first element, so that its address cannot change them. Only
  // the writing is shifted by the head.
  template <bool Usual> NORMKIT_INLINE void sweep(const typename Steps::Writer& writer, bool writes,
                                                  const typename Steps::Reader& reader,
                                                  bool measures, int lane) const {
    const Index width = steps_.rows.width;
    const Index head = writes ? writer.alignment.head : 0;
    const bool streaming = writer.alignment.streaming;
    for (Index i = 0; i < head; i += lanes)
      writer.template write<Usual>(i, lanes_in(head - i), false);

    for (Index start = 0; start < width; start += tuning::chunk) {
      const Index end = lesser(start + tuning::chunk, width);
      const Index whole_end = lesser(end, width - head - (lanes - 1));
      RowSums sums = RowSums::zero();
      Index i = start;
      if (!writes) {
        for (; i < whole_end; i += lanes) reader.template measure<Usual>(sums, i, Whole{});
      } else if (Usual && measures && !streaming) {
        for (; i < whole_end; i += lanes) {
          writer.template write<Usual>(head + i, Whole{}, false);
          reader.template measure<Usual>(sums, i, Whole{});
        }
      } else {
        for (; i < whole_end; i += lanes) {
          writer.template write<Usual>(head + i, Whole{}, streaming);
          if (!measures) continue;
          if (streaming) reader.prefetch_ahead(i);
          reader.template measure<Usual>(sums, i, Whole{});
        }
      }
      for (; i < end; i += lanes) {
        if (writes && head + i < width) {
          writer.template write<Usual>(head + i, lanes_in(width - head - i), false);
        }
        if (measures) reader.template measure<Usual>(sums, i, lanes_in(end - i));
      }
      if (measures) carry(sums, lane, start);
    }
  }

  NORMKIT_INLINE void carry(const RowSums& sums, int lane, Index start) const {
    sums.carry(state_.totals + lane * lanes, state_.errors, spacing, start / tuning::chunk);
  }

  static void remeasure(void* self) {
    const auto& pipeline = *static_cast<const RowPipeline*>(self);
    const State& state = pipeline.state_;
    const Index width = pipeline.steps_.rows.width;
    for (int lane = 0; lane < state.range.count; ++lane) {
      if (!state.groups.is_doubtful(lane)) continue;
      const auto reader = pipeline.steps_.template reader<false>(state.first_row + lane, lane);
      const auto gauge =
          Gauge<Real, S::centred, S::backward>::template of<false>(state.groups, lane);
      for (Index start = 0; start < width; start += tuning::chunk) {
        const Index end = lesser(start + tuning::chunk, width);
        RowSums sums = RowSums::zero();
        Index i = start;
        for (; i + lanes <= end; i += lanes) reader.remeasure(sums, gauge, i, Whole{});
        if (i < end) reader.remeasure(sums, gauge, i, lanes_in(end - i));
        pipeline.carry(sums, lane, start);
      }
    }
    pipeline.reduce();
  }
};
