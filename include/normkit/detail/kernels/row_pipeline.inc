// The loop over contiguous rows, for both norms and both directions. Rows go in batches, which
// share one reduction and one square root. Writing one batch alternates with measuring the next.

template <class S> class RowPipeline {
 public:
  using Real = typename S::Real;

  static void run(const Job<Real>& job, const Rows<Real>& rows) {
    RowPipeline pipeline(job, rows);
    pipeline.run_batches();
  }

 private:
  using Steps = std::conditional_t<S::backward, BackwardRows<S>, ForwardRows<S>>;
  using RowSums = typename Steps::RowSums;
  using Reader = typename Steps::Reader;
  using Writer = typename Steps::Writer;
  static constexpr Index lanes = tuning::lanes;
  static constexpr Index spacing = lanes * lanes;
  static constexpr Index input_bytes =
      sizeof(typename S::X) * (std::is_void_v<typename S::Other> ? 1 : 2);

  // Some columns of some rows of a batch. A row's lane is its place in the batch.
  struct Patch {
    Index batch_start;
    int first_lane;
    int end_lane;
    Index begin;
    Index end;
  };

  Groups<Real> groups_;
  Real totals_[term::count * spacing];  // a block for each term and row
  Real errors_[term::count * spacing];
  typename Steps::Scratch scratch_;
  const Job<Real>& job_;
  const Rows<Real>& rows_;
  Index measured_start_;
  int measured_count_;
  int batch_;

  // The batch is a power of two, so that one ends wherever the parameter gradients are flushed.
  NORMKIT_INLINE RowPipeline(const Job<Real>& job, const Rows<Real>& rows)
      : job_(job), rows_(rows), measured_start_(0), measured_count_(0), batch_(tuning::lanes) {
    const Index row_bytes = rows.width * input_bytes;
    const int fewest = Steps::stashes || row_bytes > tuning::widest_shared_row_bytes
                           ? 1
                           : tuning::fewest_batch_rows;
    while (batch_ > fewest && batch_ * row_bytes > tuning::batch_bytes) batch_ /= 2;
  }

  NORMKIT_INLINE Steps steps() { return {job_, rows_, scratch_}; }

  NORMKIT_INLINE void run_batches() {
    const bool usual = steps().is_usual();
    bool rescaled = false;
    for (;;) {
      const int to_write = job_.writes ? measured_count_ : 0;
      const Index next = measured_start_ + measured_count_;
      measured_start_ = next;
      measured_count_ = static_cast<int>(lesser<Index>(batch_, rows_.count - next));
      take_turns(to_write, job_.measures ? measured_count_ : 0, usual && !rescaled);
      if (to_write > 0) steps().finish_batch(next);
      if (measured_count_ == 0) return;

      const Index stride = rows_.stride[role::group];
      const GroupRange range{rows_.first_group + next * stride, stride, measured_count_};
      if (job_.measures) reduce();
      open_groups<Real, S::backward>(job_, groups_, range);
      rescaled = conclude(job_, groups_, range, {&remeasure, this});
    }
  }

  NORMKIT_INLINE void reduce() {
    for (int k = 0; k < term::count; ++k) {
      if (!RowSums::uses(k)) continue;
      reduce_blocks<Reduction::sum>(totals_ + k * spacing, measured_count_, groups_.sum[k]);
    }
  }

  NORMKIT_INLINE void carry(const RowSums& sums, int lane, Index start) {
    sums.carry(totals_ + lane * lanes, errors_ + lane * lanes, spacing, start);
  }

  template <bool Usual, class Count>
  static NORMKIT_INLINE void write_one(const Writer& writer, Index i, Count count, bool streaming) {
    writer.template store<Usual>(i, writer.template compute<Usual>(i, count, streaming), count,
                                 streaming);
  }
  static NORMKIT_INLINE void write_two(const Writer& writer, Index i, bool streaming) {
    if constexpr (Block<Real>::template comes_in_pairs<typename S::Out>) {
      Block<Real> low = writer.template compute<true>(i, LowOfTwo{}, streaming);
      low.store_two(writer.out + i,
                    writer.template compute<true>(i + lanes, HighOfTwo{}, streaming), streaming);
    } else {
      write_one<true>(writer, i, Whole{}, streaming);
      write_one<true>(writer, i + lanes, Whole{}, streaming);
    }
  }
  static NORMKIT_INLINE void measure_two(const Reader& reader, RowSums& sums, Index i) {
    reader.template measure<true>(sums, i, LowOfTwo{});
    reader.template measure<true>(sums, i + lanes, HighOfTwo{});
  }

  // All rows of a batch pass over a segment, whose parameters stay in L1 for them. Out of cache,
  // long rows go one at a time, so that memory is never left idle for long.
  NORMKIT_INLINE void take_turns(int to_write, int to_measure, bool usual) {
    const Index width = rows_.width;
    const Index segment = Steps::stashes || rows_.count == 1 ? width : tuning::segment;
    const int turn = job_.prefetch && width > tuning::chunk ? 1 : batch_;
    for (Index begin = 0; begin < width; begin += segment) {
      const Index end = lesser(begin + segment, width);
      for (int lane = 0; lane < greater(to_write, to_measure); lane += turn) {
        Patch ready{measured_start_ - to_write, lane, lesser(lane + turn, to_write), begin, end};
        Patch fresh{measured_start_, lane, lesser(lane + turn, to_measure), begin, end};
        if constexpr (!Steps::stashes) {
          if (usual && turn == 1 && job_.prefetch && lane < lesser(to_write, to_measure)) {
            ready.begin = fresh.begin = write_and_measure(ready);
            if (ready.begin == end) continue;
          }
        }
        if (lane < to_write) usual ? write<true>(ready) : write<false>(ready);
        // The forward measures without its parameters, which are all that can be unusual.
        if (lane < to_measure) usual ? measure<true>(fresh) : measure<!S::backward>(fresh);
      }
    }
  }

  // From an element that is being written to one that will be measured a batch later.
  NORMKIT_INLINE Index prefetch_distance() const {
    const Index stride = rows_.stride[role::x];
    return batch_ == 1 ? stride + tuning::prefetch_bytes / input_bytes : 2 * batch_ * stride;
  }

  // Out of cache, one loop does both for the whole chunks of one row, so that memory is read and
  // written at the same time. Returns the column that it reached.
  NORMKIT_NOINLINE Index write_and_measure(const Patch& patch) {
    const int lane = patch.first_lane;
    Writer writer = steps().template writer<true>(patch.batch_start + lane, groups_, lane);
    Reader reader = steps().template reader<true>(measured_start_ + lane, lane);
    const Index head = to_cache_line(writer.out);
    const Index last_start = lesser(patch.end, rows_.width - head) - tuning::chunk;
    const Index ahead = prefetch_distance();
    const bool streaming = job_.stream;
    Index start = patch.begin;
    for (; start <= last_start; start += tuning::chunk) {
      RowSums sums = RowSums::zero();
      for (Index i = start; i < start + tuning::chunk; i += 2 * lanes) {
        writer.prefetch(i + ahead, streaming);
        if constexpr (sizeof(typename S::X) > 2) writer.prefetch(i + lanes + ahead, streaming);
        write_two(writer, head + i, streaming);
        measure_two(reader, sums, i);
      }
      carry(sums, lane, start);
    }
    if (head > 0 && patch.begin == 0 && start > 0)
      write<true>({patch.batch_start, lane, lane + 1, 0, 0});
    return start;
  }

  // In these two, the job and rows are copied so that the compiler knows that no store changes
  // them.
  template <bool Usual> NORMKIT_NOINLINE void measure(const Patch& given) {
    Patch patch = given;
    Job<Real> job = job_;
    Rows<Real> rows = rows_;
    Steps local{job, rows, scratch_};
    const Index last_chunk = (patch.end - 1) / tuning::chunk * tuning::chunk;
    const Index whole_end = patch.end / lanes * lanes;
    const auto tail = static_cast<int>(patch.end - whole_end);
    if (Usual && last_chunk == 0) {
      for (int lane = patch.first_lane; lane < patch.end_lane; ++lane) {
        Reader reader = local.template reader<Usual>(patch.batch_start + lane, lane);
        RowSums sums = RowSums::zero();
        for (Index i = 0; i < whole_end; i += lanes)
          reader.template measure<Usual>(sums, i, Whole{});
        if (tail > 0) reader.template measure<Usual>(sums, whole_end, tail);
        carry(sums, lane, 0);
      }
      return;
    }
    for (int lane = patch.first_lane; lane < patch.end_lane; ++lane) {
      Reader reader = local.template reader<Usual>(patch.batch_start + lane, lane);
      Index i = patch.begin;
      while (Usual && i < last_chunk) {
        RowSums sums = RowSums::zero();
        NORMKIT_UNROLL(2)
        for (Index k = 0; k < tuning::chunk; k += 2 * lanes) measure_two(reader, sums, i + k);
        carry(sums, lane, i);
        i += tuning::chunk;
      }
      do {
        const Index start = i;
        const Index end = Usual ? whole_end : lesser(start + tuning::chunk, whole_end);
        RowSums sums = RowSums::zero();
        for (; i < end; i += lanes) reader.template measure<Usual>(sums, i, Whole{});
        if (tail > 0 && (Usual || start == last_chunk))
          reader.template measure<Usual>(sums, i, tail);
        carry(sums, lane, start);
        i = start + tuning::chunk;
      } while (!Usual && i <= last_chunk);
    }
  }

  // A short first step brings the stores of a long row to the start of a cache line.
  template <bool Usual> NORMKIT_NOINLINE void write(const Patch& given) {
    Patch patch = given;
    Job<Real> job = job_;
    Rows<Real> rows = rows_;
    Steps local{job, rows, scratch_};
    if (Usual && rows.width < tuning::aligned_store_width && !job.stream) {
      // Short rows are bound by the work for each row, so theirs is cut to the bone.
      const Index whole_end = rows.width / lanes * lanes;
      const Index pairs_end = rows.width / (2 * lanes) * (2 * lanes);
      const auto tail = static_cast<int>(rows.width - whole_end);
      for (int lane = patch.first_lane; lane < patch.end_lane; ++lane) {
        Writer writer = local.template writer<Usual>(patch.batch_start + lane, groups_, lane);
        for (Index i = 0; i < pairs_end; i += 2 * lanes) write_two(writer, i, false);
        if (pairs_end < whole_end) write_one<Usual>(writer, pairs_end, Whole{}, false);
        if (tail > 0) write_one<Usual>(writer, whole_end, tail, false);
        local.finish_row(patch.batch_start + lane);
      }
      return;
    }
    const Index ahead = prefetch_distance();
    for (int lane = patch.first_lane; lane < patch.end_lane; ++lane) {
      Writer writer = local.template writer<Usual>(patch.batch_start + lane, groups_, lane);
      Index i = patch.begin;
      Index end = patch.end;
      if (rows.width >= tuning::aligned_store_width) {
        const Index head = to_cache_line(writer.out);
        for (; i < head; i += lanes) write_one<Usual>(writer, i, lanes_in(head - i), false);
        i = patch.begin + head;
        end = lesser(end + head, rows.width);
      }
      if (Usual && !job.prefetch) {
        for (; i + 2 * lanes <= end; i += 2 * lanes) write_two(writer, i, false);
      }
      if (i + lanes <= end) {
        const bool streaming = job.stream && (i > patch.begin || to_cache_line(writer.out) == 0);
        for (; i + lanes <= end; i += lanes) {
          if (job.prefetch) writer.prefetch(i + ahead, streaming);
          write_one<Usual>(writer, i, Whole{}, streaming);
        }
      }
      if (i < end) write_one<Usual>(writer, i, static_cast<int>(end - i), false);
      local.finish_row(patch.batch_start + lane);
    }
  }

  static void remeasure(void* self) {
    auto& pipeline = *static_cast<RowPipeline*>(self);
    const Index width = pipeline.rows_.width;
    for (int lane = 0; lane < pipeline.measured_count_; ++lane) {
      if (!pipeline.groups_.is_doubtful(lane)) continue;
      Reader reader =
          pipeline.steps().template reader<false>(pipeline.measured_start_ + lane, lane);
      auto gauge = Gauge<Real, S::centred, S::backward>::template of<false>(pipeline.groups_, lane);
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
