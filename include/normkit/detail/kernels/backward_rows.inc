// What the row loops do to a row in the backward. The reader gathers the statistics and both
// gradient sums; the writer forms dx and adds to the parameter gradients.

// dweight or dbias. `Usual` promises that it is absent by type, or has a partial row.
template <class Real, class T> struct RowGradient {
  using B = Block<Real>;
  Real* partial;
  T* direct;
  bool accumulate;

  static NORMKIT_INLINE bool is_usual(const Rows<Real>& rows, int which) {
    return std::is_void_v<T> || rows.partial[which - role::dweight] != nullptr;
  }
  static NORMKIT_INLINE RowGradient of(const Job<Real>& job, const Rows<Real>& rows, int which) {
    return {rows.partial[which - role::dweight], static_cast<T*>(rows.data[which]), job.accumulate};
  }
  // Adds dy * n, or dy alone.
  template <bool Usual, bool Times, class Count>
  NORMKIT_INLINE void add(Index i, const B& dy, const B& n, Count count) const {
    if constexpr (!std::is_void_v<T>) {
      if (Usual || partial != nullptr) {
        B before = B::load(partial + i);
        (Times ? dy.fma(n.first(count), before) : dy + before).store(partial + i);
      } else if (direct != nullptr) {
        B before = accumulate ? B::load(direct + i, count) : B::broadcast(0);
        (Times ? dy.fma(n, before) : dy + before).store(direct + i, count);
      }
    }
  }
};

template <class S> struct BackwardRows {
  using Real = typename S::Real;
  using B = Block<Real>;
  using RowSums = Sums<Real, S::centred, true>;
  using Weight = RowParameter<Real, typename S::Weight>;
  using Dweight = RowGradient<Real, typename S::Dweight>;
  using Dbias = RowGradient<Real, typename S::Dbias>;

  static constexpr bool stashes = false;

  struct Scratch {};

  struct Reader {
    const typename S::X* x;
    const typename S::Other* dy;
    Weight weight;
    B pivot;

    template <bool Usual, class Count>
    NORMKIT_INLINE void measure(RowSums& sums, Index i, Count count) const {
      B value = B::load(x + i, count);
      B d = S::centred ? (value - pivot).first(count) : value;
      sums.add(d);
      sums.add_gradient(d, B::load(dy + i, count) * weight.template at<Usual>(i, count));
    }
    template <class Count> NORMKIT_INLINE void remeasure(RowSums& sums,
                                                         const Gauge<Real, S::centred, true>& gauge,
                                                         Index i, Count count) const {
      gauge.add(sums, B::load(x + i, count), B::load(dy + i, count),
                weight.template at<false>(i, count), count);
    }
    NORMKIT_INLINE void prefetch(Index i) const {
      detail::prefetch(x, i);
      detail::prefetch(dy, i);
    }
  };

  struct Writer {
    Reader from;
    Normalizer<Real, S::centred> normalizer;
    Projector<Real, S::centred> projector;
    const typename S::Addend* addend;
    typename S::Out* out;
    typename S::Side* dresidual;
    Dweight dweight;
    Dbias dbias;
    B alpha;
    bool residual_streams;

    template <bool Usual, class Count>
    NORMKIT_INLINE B compute(Index i, Count count, bool streaming) const {
      B dy = B::load(from.dy + i, count);
      B n = normalizer.template apply<Usual>(B::load(from.x + i, count));
      B gradient = projector.template apply<Usual>(n, dy, from.weight.template at<Usual>(i, count));
      if constexpr (std::is_void_v<typename S::Addend>) {
        gradient = gradient * projector.factor;
      } else {
        gradient = gradient.fma(projector.factor, B::load(addend + i, count));
      }
      dweight.template add<Usual, true>(i, dy, n, count);
      dbias.template add<Usual, false>(i, dy, n, count);
      if constexpr (!std::is_void_v<typename S::Side>) {
        (gradient * alpha).store(dresidual + i, count, streaming && residual_streams);
      }
      return gradient;
    }
    template <bool Usual, class Count>
    NORMKIT_INLINE void store(Index i, const B& dx, Count count, bool streaming) const {
      if constexpr (!std::is_void_v<typename S::Out>) {
        if (Usual || out != nullptr) dx.store(out + i, count, streaming);
      }
    }
  };

  const Job<Real>& job;
  const Rows<Real>& rows;
  Scratch& scratch;

  NORMKIT_INLINE bool is_usual() const {
    return Weight::is_usual(rows, role::weight) && !job.one_plus_weight &&
           Dweight::is_usual(rows, role::dweight) && Dbias::is_usual(rows, role::dbias) &&
           (std::is_void_v<typename S::Out> || rows.data[role::out] != nullptr);
  }
  template <bool Usual> NORMKIT_INLINE Reader reader(Index row, int) const {
    const bool saved = S::centred && job.mean != nullptr;
    return {
        rows.template at<typename S::X>(role::x, row),
        rows.template at<typename S::Other>(role::other, row),
        Weight::template of<Usual>(rows, role::weight, row, B::broadcast(1), job.one_plus_weight),
        B::broadcast(saved ? job.mean[rows.first_group + row * rows.stride[role::group]] : 0)};
  }
  template <bool Usual>
  NORMKIT_INLINE Writer writer(Index row, const GroupBatch<Real>& g, int lane) const {
    auto* const dx = Usual || rows.data[role::out] != nullptr
                         ? rows.template at<typename S::Out>(role::out, row)
                         : nullptr;
    auto* const dresidual = rows.template at<typename S::Side>(role::side, row);
    return {reader<Usual>(row, lane),
            Normalizer<Real, S::centred>::template of<false>(g, lane),
            Projector<Real, S::centred>::template of<false, Usual>(g, lane),
            rows.template at<typename S::Addend>(role::addend, row),
            dx,
            dresidual,
            Dweight::of(job, rows, role::dweight),
            Dbias::of(job, rows, role::dbias),
            B::broadcast(job.alpha),
            streams_beside(dresidual, dx, rows.template at<typename S::X>(role::x, row),
                           rows.template at<typename S::Other>(role::other, row))};
  }

  NORMKIT_INLINE void finish_rows(Index, int, int) const {}
};
