// The loops over the elements of contiguous rows. "Usual" rows have their parameters contiguous, no
// model convention and no rescaling, and get loops that test for none of these.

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
  static constexpr bool writes_pairs =
      Block<Real>::template comes_in_pairs<typename S::Out> && !quantizes(S::sink);

  // Writing goes element by element, so tensors that are all alike may share any order of lanes.
  template <class... T>
  static constexpr bool are_bfloat16 = ((std::is_void_v<T> || std::is_same_v<T, bfloat16>)&&...);
  using Order =
      std::conditional_t<Block<Real>::template fills_register<bfloat16> && !S::backward &&
                             S::source != Source::gate && S::sink == Sink::plain &&
                             are_bfloat16<typename S::X, typename S::Other, typename S::Side,
                                          typename S::Weight, typename S::Bias, typename S::Out>,
                         EvensFirst, Whole>;

  static constexpr RowLoops<Real> make_loops() {
    RowLoops<Real> loops{{&sweep<false>, &sweep<true>},
                         nullptr,
                         &remeasure,
                         &prepare_rows<Real, S::centred, S::backward>,
                         nullptr,
                         sizeof(typename S::X) * (std::is_void_v<typename S::Other> ? 1 : 2),
                         Steps::stashes};
    if constexpr (!Steps::stashes) loops.sweep_short = &sweep_short;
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
    if constexpr (writes_pairs) {
      Block<Real> low = writer.template compute<true>(i, LowOfTwo{}, streaming);
      low.store_two(writer.out + i,
                    writer.template compute<true>(i + lanes, HighOfTwo{}, streaming), streaming);
    } else {
      write_one<true>(writer, i, Order{}, streaming);
      write_one<true>(writer, i + lanes, Order{}, streaming);
    }
  }
  static NORMKIT_INLINE void request(const Reader& reader, const Writer& writer, Index i,
                                     bool streaming) {
    constexpr Index ahead = tuning::prefetch_bytes / sizeof(typename S::X);
    reader.prefetch(i + ahead);
    if (!streaming) prefetch(writer.out, i + ahead);
  }
  static NORMKIT_INLINE void measure_two(const Reader& reader, RowSums& sums, Index i) {
    reader.template measure<true>(sums, i, LowOfTwo{});
    reader.template measure<true>(sums, i + lanes, HighOfTwo{});
  }

  // One loop measures a row and writes another, so that memory is read and written at once. Sums
  // always run from a row's first element, so that its address cannot change them. Only the writing
  // is shifted, by a head that brings the stores of a long row to the start of a cache line.
  template <bool Usual> static void sweep(State& state, const Sweep& given) {
    // The copies let the compiler see that no store changes the arguments.
    Sweep sweep = given;
    Job<Real> job = *state.job;
    Rows<Real> rows = *state.rows;
    Steps steps = steps_of(job, rows, state);
    constexpr Index step = Usual ? 2 * lanes : lanes;
    const Index width = rows.width;
    const bool is_long = width >= tuning::aligned_store_width;
    for (int lane = sweep.first_lane; lane < sweep.end_lane; ++lane) {
      Writer writer = steps.template writer<Usual>(sweep.written_start + lane, state.groups, lane);
      Reader reader = steps.template reader<Usual>(sweep.measured_start + lane, lane);
      const Index misalignment = to_cache_line(writer.out);
      const Index head = is_long && sweep.writes ? misalignment : 0;
      const bool streaming = job.stream && head == misalignment;
      const Index steps_end = (width - head) & -step;
      for (Index start = 0; start < width; start += tuning::chunk) {
        RowSums sums = RowSums::zero();
        Index i = start;
        for (const Index end = lesser(start + tuning::chunk, steps_end); i < end; i += step) {
          if (NORMKIT_LIKELY(sweep.measures)) {
            if (NORMKIT_UNLIKELY(job.prefetch)) {
              request(reader, writer, i, streaming);
              if (Usual && sizeof(typename S::X) > 2) request(reader, writer, i + lanes, streaming);
            }
            if constexpr (Usual) measure_two(reader, sums, i);
            if constexpr (!Usual) reader.template measure<false>(sums, i, Whole{});
          }
          if (NORMKIT_LIKELY(sweep.writes)) {
            if constexpr (Usual) write_two(writer, head + i, streaming);
            if constexpr (!Usual) write_one<false>(writer, head + i, Order{}, streaming);
          }
        }
        if (!sweep.measures) continue;
        for (const Index end = lesser(start + tuning::chunk, width); i < end; i += lanes) {
          if (Usual && i + lanes <= end) {
            reader.template measure<Usual>(sums, i, Whole{});
          } else {
            reader.template measure<Usual>(sums, i, lanes_in(end - i));
          }
        }
        carry(state, sums, lane, start);
      }
      if (!sweep.writes) continue;
      Index i = head + steps_end;
      if (Usual && i + lanes <= width) {
        write_one<Usual>(writer, i, Whole{}, streaming);
        i += lanes;
      }
      // The tail, and then the head.
      for (Index end = width, next_end = head;; i = 0, end = next_end, next_end = 0) {
        for (; i < end; i += lanes) write_one<Usual>(writer, i, lanes_in(end - i), false);
        if (next_end == 0) break;
      }
      if (is_long) steps.finish_rows(sweep.written_start, lane, 1);
    }
    if (sweep.writes && !is_long) {
      steps.finish_rows(sweep.written_start, sweep.first_lane, sweep.end_lane - sweep.first_lane);
    }
  }

  // Short rows in cache are bound by the work for each row, so theirs is cut to the bone.
  static void sweep_short(State& state, const Sweep& given) {
    Sweep sweep = given;
    Job<Real> job = *state.job;
    Rows<Real> rows = *state.rows;
    Steps steps = steps_of(job, rows, state);
    // A backward has no registers to spare for doing both in one loop.
    constexpr bool interleaves = !S::backward && !writes_pairs;
    const Index whole_end = rows.width & -lanes;
    const auto tail = static_cast<int>(rows.width - whole_end);
    for (int lane = 0; lane < sweep.end_lane; ++lane) {
      Writer writer = steps.template writer<true>(sweep.written_start + lane, state.groups, lane);
      Reader reader = steps.template reader<true>(sweep.measured_start + lane, lane);
      RowSums sums = RowSums::zero();
      for (Index i = 0; i < whole_end; i += lanes) {
        reader.template measure<true>(sums, i, Whole{});
        if constexpr (interleaves) write_one<true>(writer, i, Order{}, false);
      }
      if (tail > 0) reader.template measure<true>(sums, whole_end, tail);
      carry(state, sums, lane, 0);
      if constexpr (!interleaves) {
        Index i = 0;
        for (; writes_pairs && i + lanes < whole_end; i += 2 * lanes) write_two(writer, i, false);
        for (; i < whole_end; i += lanes) write_one<true>(writer, i, Whole{}, false);
      }
      if (tail > 0) write_one<true>(writer, whole_end, tail, false);
    }
    steps.finish_rows(sweep.written_start, 0, sweep.end_lane);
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
