// The loops over the elements of contiguous rows. "Usual" rows have their parameters contiguous, no
// model convention and no rescaling, and get loops without a branch.

// Reduces the measured rows to their sums. Before their first sums, it also opens their groups.
template <class Real, bool Centred, bool Backward>
void prepare_rows(RowState<Real>& state, const GroupRange* opening) {
  if (opening != nullptr) open_groups<Real, Backward>(*state.job, state.groups, *opening);
  if (opening != nullptr && !state.job->measures) return;
  for (int k = 0; k < term::count; ++k) {
    if (!uses_term(Centred, Backward, k)) continue;
    reduce_blocks<Reduction::sum>(state.totals + k * state.spacing, state.measured_count,
                                  state.groups.sum[k]);
  }
}

template <class Real> void flush_row_gradients(const Rows<Real>& rows) {
  for (int k = 0; k < 2; ++k) {
    if (rows.partial[k] == nullptr) continue;
    move_to_totals(rows.partial[k], rows.width, rows.totals[k], rows.step[role::dweight + k]);
  }
}

template <class S> class RowKernel {
 public:
  using Real = typename S::Real;

  static void run(const Job<Real>& job, const Rows<Real>& rows) {
    static constexpr RowLoops<Real> loops = make_loops();
    Scratch scratch;
    RowBatches<Real>::run(job, rows, loops, &scratch, Steps{job, rows, scratch}.is_usual());
  }

 private:
  using Steps = std::conditional_t<S::backward, BackwardRows<S>, ForwardRows<S>>;
  using State = RowState<Real>;
  using Scratch = typename Steps::Scratch;
  using RowSums = typename Steps::RowSums;
  using Reader = typename Steps::Reader;
  using Writer = typename Steps::Writer;
  static constexpr Index lanes = tuning::lanes;

  static constexpr RowLoops<Real> make_loops() {
    // The forward measures without its parameters, which are all that can be unusual.
    RowLoops<Real> loops{
        {&write<false>, &write<true>},
        {&measure<!S::backward>, &measure<true>},
        nullptr,
        &remeasure,
        &prepare_rows<Real, S::centred, S::backward>,
        nullptr,
        sizeof(typename S::X) * (std::is_void_v<typename S::Other> ? 1 : 2),
        sizeof(std::conditional_t<std::is_void_v<typename S::Out>, Real, typename S::Out>)};
    if constexpr (!Steps::stashes) loops.write_and_measure = &write_and_measure;
    if constexpr (S::backward) loops.flush_gradients = &flush_row_gradients<Real>;
    return loops;
  }

  static NORMKIT_INLINE Steps steps_of(const Job<Real>& job, const Rows<Real>& rows, State& state) {
    return {job, rows, *static_cast<Scratch*>(state.stash)};
  }
  static NORMKIT_INLINE void carry(State& state, const RowSums& sums, int lane, Index start) {
    sums.carry(state.totals + lane * lanes, state.errors + lane * lanes, State::spacing, start);
  }
  template <bool Usual, class Count>
  static NORMKIT_INLINE void write_one(const Writer& writer, Index i, Count count, bool streaming) {
    writer.template store<Usual>(i, writer.template compute<Usual>(i, count, streaming), count,
                                 streaming);
  }
  static NORMKIT_INLINE void write_two(const Writer& writer, Index i, bool streaming) {
    if constexpr (Block<Real>::template comes_in_pairs<typename S::Out> && !quantizes(S::sink)) {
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

  // Here and in `write`, the copies let the compiler see that no store changes the arguments.
  template <bool Usual> static void measure(State& state, const Patch& given) {
    Patch patch = given;
    Job<Real> job = *state.job;
    Rows<Real> rows = *state.rows;
    Steps steps = steps_of(job, rows, state);
    const Index last_chunk = (patch.end - 1) & -tuning::chunk;
    const Index whole_end = patch.end & -lanes;
    const auto tail = static_cast<int>(patch.end - whole_end);
    if (patch.begin < last_chunk) {
      for (int lane = patch.first_lane; lane < patch.end_lane; ++lane) {
        Reader reader = steps.template reader<Usual>(patch.batch_start + lane, lane);
        for (Index start = patch.begin; start < last_chunk; start += tuning::chunk) {
          RowSums sums = RowSums::zero();
          for (Index k = 0; k < tuning::chunk; k += Usual ? 2 * lanes : lanes) {
            if constexpr (Usual) measure_two(reader, sums, start + k);
            if constexpr (!Usual) reader.template measure<false>(sums, start + k, Whole{});
          }
          carry(state, sums, lane, start);
        }
      }
    }
    // The last chunks have a loop of their own, which is all that short rows run.
    for (int lane = patch.first_lane; lane < patch.end_lane; ++lane) {
      Reader reader = steps.template reader<Usual>(patch.batch_start + lane, lane);
      RowSums sums = RowSums::zero();
      for (Index i = last_chunk; i < whole_end; i += lanes)
        reader.template measure<Usual>(sums, i, Whole{});
      if (tail > 0) reader.template measure<Usual>(sums, whole_end, tail);
      carry(state, sums, lane, last_chunk);
    }
  }

  // Sums always run from a row's first element, so that its address cannot change them. Only the
  // writing is shifted, by a head that brings the stores of a long row to the start of a cache
  // line.
  template <bool Usual> static void write(State& state, const Patch& given) {
    Patch patch = given;
    Job<Real> job = *state.job;
    Rows<Real> rows = *state.rows;
    Steps steps = steps_of(job, rows, state);
    if (Usual && rows.width < tuning::aligned_store_width && !job.stream) {
      // Short rows are bound by the work for each row, so theirs is cut to the bone.
      const Index pairs_end = rows.width & (-2 * lanes);
      for (int lane = patch.first_lane; lane < patch.end_lane; ++lane) {
        Writer writer = steps.template writer<Usual>(patch.batch_start + lane, state.groups, lane);
        Index i = 0;
        for (; i < pairs_end; i += 2 * lanes) write_two(writer, i, false);
        for (; i < rows.width; i += lanes)
          write_one<Usual>(writer, i, lanes_in(rows.width - i), false);
      }
      return steps.finish_rows(patch.batch_start, patch.first_lane,
                               patch.end_lane - patch.first_lane);
    }
    const Index ahead = state.ahead;
    for (int lane = patch.first_lane; lane < patch.end_lane; ++lane) {
      Writer writer = steps.template writer<Usual>(patch.batch_start + lane, state.groups, lane);
      const Index misalignment = to_cache_line(writer.out);
      const Index head = rows.width >= tuning::aligned_store_width ? misalignment : 0;
      const Index row_end = lesser(patch.end + head, rows.width);
      Index i = patch.begin == 0 ? 0 : patch.begin + head;
      // The head, if this patch has one, and then the rest.
      for (Index end = i < head ? head : row_end; i < end; i = end, end = row_end) {
        const bool streaming = job.stream && i >= misalignment && head == misalignment;
        if (Usual && !job.prefetch) {
          for (; i + 2 * lanes <= end; i += 2 * lanes) write_two(writer, i, false);
        }
        for (; i + lanes <= end; i += lanes) {
          if (job.prefetch) writer.prefetch(i + ahead, streaming);
          write_one<Usual>(writer, i, Whole{}, streaming);
        }
        if (i < end) write_one<Usual>(writer, i, static_cast<int>(end - i), false);
      }
      steps.finish_rows(patch.batch_start, lane, 1);
    }
  }

  // Out of cache, one loop does both for the whole chunks of a usual row, so that memory is read
  // and written at the same time. Returns the column that it reached.
  static Index write_and_measure(State& state, const Patch& patch) {
    const int lane = patch.first_lane;
    Steps steps = steps_of(*state.job, *state.rows, state);
    Writer writer = steps.template writer<true>(patch.batch_start + lane, state.groups, lane);
    Reader reader = steps.template reader<true>(state.measured_start + lane, lane);
    const Index head = to_cache_line(writer.out);
    const Index last_start = lesser(patch.end, state.rows->width - head) - tuning::chunk;
    const Index ahead = state.ahead;
    const bool streaming = state.job->stream;
    Index start = patch.begin;
    for (; start <= last_start; start += tuning::chunk) {
      RowSums sums = RowSums::zero();
      for (Index i = start; i < start + tuning::chunk; i += 2 * lanes) {
        writer.prefetch(i + ahead, streaming);
        if constexpr (sizeof(typename S::X) > 2) writer.prefetch(i + lanes + ahead, streaming);
        write_two(writer, head + i, streaming);
        measure_two(reader, sums, i);
      }
      carry(state, sums, lane, start);
    }
    if (head > 0 && patch.begin == 0 && start > 0)
      write<true>(state, {patch.batch_start, lane, lane + 1, 0, 0});
    return start;
  }

  static void remeasure(State& state, int lane) {
    const Index width = state.rows->width;
    Reader reader = steps_of(*state.job, *state.rows, state)
                        .template reader<false>(state.measured_start + lane, lane);
    auto gauge = Gauge<Real, S::centred, S::backward>::template of<false>(state.groups, lane);
    for (Index start = 0; start < width; start += tuning::chunk) {
      const Index end = lesser(start + tuning::chunk, width);
      RowSums sums = RowSums::zero();
      Index i = start;
      for (; i + lanes <= end; i += lanes) reader.remeasure(sums, gauge, i, Whole{});
      if (i < end) reader.remeasure(sums, gauge, i, lanes_in(end - i));
      carry(state, sums, lane, start);
    }
  }
};
