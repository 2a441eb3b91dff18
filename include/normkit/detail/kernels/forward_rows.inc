// What the row loops do to a row in the forward: source, statistics, affine, sink.

template <class S> struct ForwardRows {
  using Real = typename S::Real;
  using B = Block<Real>;
  using RowSums = Sums<Real, S::centred, false>;
  using Weight = RowParameter<Real, typename S::Weight>;
  using Bias = RowParameter<Real, typename S::Bias>;
  static constexpr bool quantizes = detail::quantizes(S::sink);
  using Out = std::conditional_t<quantizes, float, typename S::Out>;

  static_assert(tuning::batch_bytes / 4 <= tuning::stash_elements, "a batch must fit the stash");
  static constexpr bool stashes = RowSource<S>::stashes;

  // The gate keeps a whole batch, and the quantizer needs a whole row at once.
  struct Scratch {
    alignas(tuning::cache_line) Real source[stashes ? tuning::stash_elements : 1];
    alignas(tuning::cache_line) float sink[quantizes ? tuning::stash_elements : 1];
  };

  struct Reader {
    RowSource<S> source;

    template <bool Usual, class Count>
    NORMKIT_INLINE void measure(RowSums& sums, Index i, Count count) const {
      sums.add(source.first(i, count));
    }
    template <class Count>
    NORMKIT_INLINE void remeasure(RowSums& sums, const Gauge<Real, S::centred, false>& gauge,
                                  Index i, Count count) const {
      gauge.add(sums, source.again(i, count), count);
    }
    NORMKIT_INLINE void prefetch(Index i) const {
      detail::prefetch(source.x, i);
      detail::prefetch(source.other, i);
    }
  };

  struct Writer {
    RowSource<S> source;
    Normalizer<Real, S::centred> normalizer;
    Weight weight;
    Bias bias;
    Out* out;
    bool sum_streams;
    bool rounds;

    template <bool Usual, class Count>
    NORMKIT_INLINE B compute(Index i, Count count, bool streaming) const {
      B value = source.again(i, count);
      B n = normalizer.template apply<Usual>(value);
      if (!Usual && rounds) n = n.template rounded<typename S::X>();
      if constexpr (!std::is_void_v<typename S::Bias>) {
        n = n.fma(weight.template at<Usual>(i, count), bias.template at<Usual>(i, count));
      } else if constexpr (!std::is_void_v<typename S::Weight>) {
        n = n * weight.template at<Usual>(i, count);
      }
      source.keep(i, value, count, streaming && sum_streams);
      return n;
    }
    template <bool Usual, class Count>
    NORMKIT_INLINE void store(Index i, const B& n, Count count, bool streaming) const {
      if constexpr (quantizes) {
        n.store(out + i);
      } else {
        n.store(out + i, count, streaming);
      }
    }
  };

  const Job<Real>& job;
  const Rows<Real>& rows;
  Scratch& scratch;

  NORMKIT_INLINE bool is_usual() const {
    return Weight::is_usual(rows, role::weight) && Bias::is_usual(rows, role::bias) &&
           !job.round_before_weight && !job.one_plus_weight;
  }
  // Short rows are quantized a batch at a time, and long ones one by one.
  NORMKIT_INLINE Index sink_pitch() const {
    return rows.width < tuning::aligned_store_width ? padded_lanes(rows.width) : 0;
  }
  NORMKIT_INLINE RowSource<S> source(Index row, int lane) const {
    Real* const stash = scratch.source + (stashes ? lane * rows.width : 0);
    return RowSource<S>::of(job, rows, row, stash);
  }
  template <bool Usual> NORMKIT_INLINE Reader reader(Index row, int lane) const {
    return {source(row, lane)};
  }
  template <bool Usual>
  NORMKIT_INLINE Writer writer(Index row, const GroupBatch<Real>& g, int lane) const {
    RowSource<S> from = source(row, lane);
    Out* y = nullptr;
    if constexpr (quantizes) {
      y = scratch.sink + lane * sink_pitch();
    } else {
      y = rows.template at<Out>(role::out, row);
    }
    return {
        from,
        Normalizer<Real, S::centred>::template of<false>(g, lane),
        Weight::template of<Usual>(rows, role::weight, row, B::broadcast(1), job.one_plus_weight),
        Bias::template of<Usual>(rows, role::bias, row, no_bias<Real>(), false),
        y,
        streams_beside(from.sum, y, from.x, from.other),
        job.round_before_weight};
  }

  // Follows the writing of `count` rows of a batch.
  NORMKIT_INLINE void finish_rows([[maybe_unused]] Index batch_start,
                                  [[maybe_unused]] int first_lane,
                                  [[maybe_unused]] int count) const {
    if constexpr (quantizes) {
      const Index row = batch_start + first_lane;
      const Index pitch = sink_pitch();
      const float* const y = scratch.sink + first_lane * pitch;
      const Index stride = rows.stride[role::group];
      const GroupRange range{rows.first_group + row * stride, stride, count};
      if constexpr (S::sink == Sink::int8) {
        quantize_int8_rows(y, pitch, rows.width, range,
                           rows.template at<std::int8_t>(role::out, row), rows.stride[role::out],
                           static_cast<Real*>(job.packed));
      } else {
        const int together = stride == 1 ? count : 1;
        for (int k = 0; k < count; k += together) {
          quantize_q8_0(
              y + k * pitch, together * rows.width, 0.0F,
              static_cast<char*>(job.packed) + range[k] * (rows.width / q8_0_values) * q8_0_bytes);
        }
      }
    }
  }
};
