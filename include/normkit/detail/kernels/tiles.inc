// The kernels for every layout that is not plain rows. They see lines of Real or of x's
// type, so one instantiation serves every mix of types. They sum in the same order as the row
// loops.

template <class Real, bool Centred, bool Backward, class Half> struct MeasureStep {
  using B = Block<Real>;
  Gauge<Real, Centred, Backward> gauge;
  Sums<Real, Centred, Backward> sums;
  TileTensor<Real, Half> x, dy;
  TileWeight<Real> weight;
  Index ahead;

  static NORMKIT_INLINE MeasureStep of(const Job<Real>& job, const Tile<Real>& tile,
                                       const GroupBatch<Real>& g) {
    return {decltype(gauge)::template of<false>(g, 0),
            decltype(sums)::zero(),
            {tile.plane[role::x]},
            {tile.plane[role::other]},
            {tile.plane[role::weight], job.one_plus_weight},
            tile.ahead};
  }
  template <class Count> NORMKIT_INLINE void at(Index line, Index i, Count count) {
    if (ahead != 0) {
      x.request(line, i, ahead);
      if constexpr (Backward) dy.request(line, i, ahead);
    }
    B value = x.load(line, i, count);
    if constexpr (Backward) {
      gauge.add(sums, value, dy.load(line, i, count), weight.at(line, i, count), count);
    } else {
      gauge.add(sums, value, count);
    }
  }
};

// Along a group, the tile holds consecutive chunks from element `start` on. Across groups, its
// lines are the elements that one lane of a block would meet in that chunk.
template <class Real, bool Centred, bool Backward, class Half, bool Across>
void measure_tile(const Job<Real>& job, const Tile<Real>& tile, const GroupBatch<Real>& g,
                  Totals<Real>& totals, Totals<Real>& errors, Index start) {
  constexpr int stride = Across ? tuning::lanes : tuning::chunk;
  const Index lines = tile.lines;
  const Index lanes = tile.lanes;
  auto step = MeasureStep<Real, Centred, Backward, Half>::of(job, tile, g);
  for (Index i = 0; i < lanes; i += stride) {
    const Index lane = Across ? i : 0;
    step.sums = step.sums.zero();
    if constexpr (Across) {
      step.gauge = step.gauge.template of<true>(g, lane);
      walk_column(step, lines, i, lanes);
    } else {
      walk_line(step, 0, i, lesser(i + stride, lanes));
    }
    step.sums.carry(totals.of[0] + lane, errors.of[0] + lane, GroupBatch<Real>::capacity,
                    Across ? start : start + i);
  }
}

template <class Real, bool Centred, class Half, class Rounded> struct ForwardStep {
  using B = Block<Real>;
  Normalizer<Real, Centred> normalizer;
  TileTensor<Real, Half> x, y;
  Plane<Real> bias;
  TileWeight<Real> weight;
  Index ahead;
  bool streaming;
  bool rounds;

  static NORMKIT_INLINE ForwardStep of(const Job<Real>& job, const Tile<Real>& tile,
                                       const GroupBatch<Real>& g) {
    return {decltype(normalizer)::template of<false>(g, 0),
            {tile.plane[role::x]},
            {tile.plane[role::out]},
            tile.plane[role::bias],
            {tile.plane[role::weight], job.one_plus_weight},
            tile.ahead,
            tile.streaming,
            job.round_before_weight};
  }
  NORMKIT_INLINE void move_across(const GroupBatch<Real>& g, Index lane) {
    normalizer = normalizer.template of<true>(g, lane);
  }
  template <class Count> NORMKIT_INLINE B normalized(Index line, Index i, Count count) const {
    x.request(line, i, ahead);
    return normalizer.template apply<false>(x.load(line, i, count));
  }
  template <class Count> NORMKIT_INLINE void write(Index line, Index i, Count count, const B& n,
                                                   const B& scale, const B& offset) const {
    y.store(line, i, Centred ? n.fma(scale, offset) : n * scale, count, ahead, streaming);
  }
  template <class Count> NORMKIT_INLINE void at(Index line, Index i, Count count) const {
    B n = normalized(line, i, count);
    if (rounds) n = n.template rounded<Rounded>();
    B scale = weight.at(line, i, count);
    write(line, i, count, n, scale, Centred ? parameter_at(bias, line, i, count) : scale);
  }

  // The common case, where each line has one weight and one bias.
  NORMKIT_INLINE bool has_plain_lines() const {
    return weight.plane.repeats && bias.repeats && !rounds;
  }
  NORMKIT_INLINE void plain_line(Index line, Index end) const {
    B scale = weight.at(line, 0, Whole{});
    B offset = parameter_at(bias, line, 0, Whole{});
    for (Index i = 0; i < end; i += tuning::lanes) {
      write(line, i, Whole{}, normalized(line, i, Whole{}), scale, offset);
    }
  }
};

template <class Real, bool Centred, class Half> struct BackwardStep {
  using B = Block<Real>;
  Normalizer<Real, Centred> normalizer;
  Projector<Real, Centred> projector;
  TileTensor<Real, Half> x, dy, dx;
  Plane<Real> addend, dresidual, dweight, dbias;
  TileWeight<Real> weight;
  Index ahead;
  bool streaming;
  Real alpha;

  static NORMKIT_INLINE BackwardStep of(const Job<Real>& job, const Tile<Real>& tile,
                                        const GroupBatch<Real>& g) {
    return {decltype(normalizer)::template of<false>(g, 0),
            decltype(projector)::template of<false>(g, 0),
            {tile.plane[role::x]},
            {tile.plane[role::other]},
            {tile.plane[role::out]},
            tile.plane[role::addend],
            tile.plane[role::side],
            tile.plane[role::dweight],
            tile.plane[role::dbias],
            {tile.plane[role::weight], job.one_plus_weight},
            tile.ahead,
            tile.streaming,
            job.alpha};
  }
  NORMKIT_INLINE void move_across(const GroupBatch<Real>& g, Index lane) {
    normalizer = normalizer.template of<true>(g, lane);
    projector = projector.template of<true>(g, lane);
  }
  template <class Count> NORMKIT_INLINE void at(Index line, Index i, Count count) const {
    x.request(line, i, ahead);
    dy.request(line, i, ahead);
    B upstream = dy.load(line, i, count);
    B n = normalizer.template apply<false>(x.load(line, i, count)).first(count);
    B gradient = projector.template apply<false>(n, upstream, weight.at(line, i, count));
    gradient = addend.data == nullptr
                   ? gradient * projector.factor
                   : gradient.fma(projector.factor, B::load(place(addend, line, i), count));
    if (dweight.data != nullptr) {
      Real* const sum = place(dweight, line, dweight.repeats ? 0 : i);
      upstream.fma(n, B::load(sum)).store(sum);
    }
    if (Centred && dbias.data != nullptr) {
      Real* const sum = place(dbias, line, dbias.repeats ? 0 : i);
      (upstream + B::load(sum)).store(sum);
    }
    if (dx.plane.data != nullptr) dx.store(line, i, gradient, count, ahead, streaming);
    if (dresidual.data != nullptr) {
      (gradient * B::broadcast(alpha)).store(place(dresidual, line, i), count);
    }
  }

  // The common case, where each line has one weight, and its gradients can stay in registers.
  NORMKIT_INLINE bool has_plain_lines() const {
    return weight.plane.repeats && (dweight.data == nullptr || dweight.repeats) &&
           (dbias.data == nullptr || dbias.repeats) && dx.plane.data != nullptr &&
           addend.data == nullptr && dresidual.data == nullptr;
  }
  NORMKIT_INLINE void plain_line(Index line, Index end) const {
    B scale = weight.at(line, 0, Whole{});
    B weight_sum = B::broadcast(0);
    B bias_sum = weight_sum;
    for (Index i = 0; i < end; i += tuning::lanes) {
      x.request(line, i, ahead);
      dy.request(line, i, ahead);
      B upstream = dy.load(line, i, Whole{});
      B n = normalizer.template apply<false>(x.load(line, i, Whole{}));
      weight_sum = upstream.fma(n, weight_sum);
      if constexpr (Centred) bias_sum = upstream + bias_sum;
      B gradient = projector.template apply<false>(n, upstream, scale) * projector.factor;
      dx.store(line, i, gradient, Whole{}, ahead, streaming);
    }
    if (dweight.data != nullptr) weight_sum.store(place(dweight, line, 0));
    if (Centred && dbias.data != nullptr) bias_sum.store(place(dbias, line, 0));
  }
};

template <class Real, class Step, bool Across>
void write_tile(const Job<Real>& job, const Tile<Real>& tile, const GroupBatch<Real>& g) {
  const Index lines = tile.lines;
  const Index lanes = tile.lanes;
  Step step = Step::of(job, tile, g);
  if constexpr (Across) {
    for (Index i = 0; i < lanes; i += tuning::lanes) {
      step.move_across(g, i);
      walk_column(step, lines, i, lanes);
    }
  } else {
    const Index plain = is_tuned && step.has_plain_lines() ? lanes & -tuning::lanes : 0;
    for (Index line = 0; line < lines; ++line) {
      if constexpr (is_tuned) {
        if (plain > 0) step.plain_line(line, plain);
      }
      walk_line(step, line, plain, lanes);
    }
  }
}

template <class Real, Source From, class Stored> struct CombineStep {
  using B = Block<Real>;
  Plane<Real> x, other, result;
  B alpha;

  template <class Count> NORMKIT_INLINE void at(Index line, Index i, Count count) const {
    fuse<From, Stored, Real>(B::load(place(x, line, i), count),
                             B::load(place(other, line, i), count), alpha)
        .store(place(result, line, i), count);
  }
};

// Puts a fused source's values into the side plane.
template <class Real, Source From, class Stored>
void combine_tile(const Job<Real>& job, const Tile<Real>& tile) {
  CombineStep<Real, From, Stored> step{tile.plane[role::x], tile.plane[role::other],
                                       tile.plane[role::side], Block<Real>::broadcast(job.alpha)};
  for (int line = 0; line < tile.lines; ++line) walk_line(step, line, 0, tile.lanes);
}
