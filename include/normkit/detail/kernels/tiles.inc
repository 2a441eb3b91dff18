// The kernels for every layout that is not plain rows. They see only lines of Real, so one
// instantiation serves all element types, and they sum in the same order as the row pipeline.

template <class Real, class T> void widen_line(const void* from, Real* to, int count) {
  const T* const values = static_cast<const T*>(from);
  int i = 0;
  for (; i + tuning::lanes <= count; i += tuning::lanes)
    Block<Real>::load(values + i).store(to + i);
  if (i < count) Block<Real>::load(values + i, count - i).store(to + i, count - i);
}

template <class Real, class T> void narrow_line(const Real* from, void* to, int count) {
  T* const values = static_cast<T*>(to);
  int i = 0;
  for (; i + tuning::lanes <= count; i += tuning::lanes)
    Block<Real>::load(from + i).store(values + i);
  if (i < count) Block<Real>::load(from + i, count - i).store(values + i, count - i);
}

// Both are padded to whole blocks.
template <class Real> void add_lines(Real* to, const Real* from, int count) {
  using B = Block<Real>;
  for (int i = 0; i < count; i += tuning::lanes)
    (B::load(to + i) + B::load(from + i)).store(to + i);
}

template <class Real> NORMKIT_INLINE Real* place(const Plane<Real>& plane, int line, int i) {
  return plane.data + line * plane.pitch + i;
}

template <class Real, class Count>
NORMKIT_INLINE Block<Real> parameter_at(const Plane<Real>& plane, int line, int i, Count count) {
  if (plane.repeats) return Block<Real>::broadcast(*place(plane, line, 0));
  return Block<Real>::load(place(plane, line, i), count);
}

// Calls step.at(line, i, count) for the lanes from `begin` to `end` of one line.
template <class Step> NORMKIT_INLINE void walk_line(Step& step, int line, int begin, int end) {
  int i = begin;
  if constexpr (is_tuned) {
    for (; i + tuning::lanes <= end; i += tuning::lanes) step.at(line, i, Whole{});
  }
  for (; i < end; i += tuning::lanes) step.at(line, i, lanes_in(end - i));
}

// The same for one block of every line.
template <class Step> NORMKIT_INLINE void walk_column(Step& step, int lines, int i, int lanes) {
  if (is_tuned && i + tuning::lanes <= lanes) {
    for (int line = 0; line < lines; ++line) step.at(line, i, Whole{});
  } else {
    for (int line = 0; line < lines; ++line) step.at(line, i, lanes_in(lanes - i));
  }
}

template <class Real> struct TileWeight {
  Plane<Real> plane;
  bool plus_one;

  template <class Count> NORMKIT_INLINE Block<Real> at(int line, int i, Count count) const {
    const Block<Real> weight = parameter_at(plane, line, i, count);
    return plus_one ? weight + Block<Real>::broadcast(1) : weight;
  }
};

template <class Real, bool Centred, bool Backward> struct MeasureStep {
  using B = Block<Real>;
  Gauge<Real, Centred, Backward> gauge;
  Sums<Real, Centred, Backward> sums;
  Plane<Real> x, dy;
  TileWeight<Real> weight;

  template <bool Across> static NORMKIT_INLINE MeasureStep of(const Job<Real>& job,
                                                              const Tile<Real>& tile,
                                                              const Groups<Real>& g, int lane) {
    return {decltype(gauge)::template of<Across>(g, lane),
            decltype(sums)::zero(),
            tile.plane[role::x],
            tile.plane[role::other],
            {tile.plane[role::weight], job.one_plus_weight}};
  }
  template <class Count> NORMKIT_INLINE void at(int line, int i, Count count) {
    const B value = B::load(place(x, line, i), count);
    if constexpr (Backward) {
      gauge.add(sums, value, B::load(place(dy, line, i), count), weight.at(line, i, count), count);
    } else {
      gauge.add(sums, value, count);
    }
  }
};

// Along a group, the tile holds consecutive chunks from `chunk` on. Across groups, its lines are
// the elements that one lane of a block would meet in that chunk.
template <class Real, bool Centred, bool Backward, bool Across>
void measure_tile(const Job<Real>& job, const Tile<Real>& tile, const Groups<Real>& g,
                  Totals<Real>& totals, Totals<Real>& errors, Index chunk) {
  constexpr int stride = Across ? tuning::lanes : tuning::chunk;
  for (int i = 0; i < tile.lanes; i += stride) {
    const int lane = Across ? i : 0;
    auto step = MeasureStep<Real, Centred, Backward>::template of<Across>(job, tile, g, lane);
    if constexpr (Across) {
      walk_column(step, tile.lines, i, tile.lanes);
    } else {
      walk_line(step, 0, i, lesser(i + stride, tile.lanes));
    }
    step.sums.carry(totals.of[0] + lane, errors.of[0] + lane, Groups<Real>::capacity,
                    Across ? chunk : chunk++);
  }
}

template <class Real, bool Centred, class Rounded> struct ForwardStep {
  using B = Block<Real>;
  Normalizer<Real, Centred> normalizer;
  Plane<Real> x, y, bias;
  TileWeight<Real> weight;
  Index ahead;
  bool rounds;

  template <bool Across> static NORMKIT_INLINE ForwardStep of(const Job<Real>& job,
                                                              const Tile<Real>& tile,
                                                              const Groups<Real>& g, int lane) {
    return {decltype(normalizer)::template of<Across>(g, lane),
            tile.plane[role::x],
            tile.plane[role::out],
            tile.plane[role::bias],
            {tile.plane[role::weight], job.one_plus_weight},
            tile.ahead,
            job.round_before_weight};
  }
  template <class Count> NORMKIT_INLINE void at(int line, int i, Count count) const {
    prefetch(place(x, line, i), ahead);
    B n = normalizer.template apply<false>(B::load(place(x, line, i), count));
    if (rounds) n = n.template rounded<Rounded>();
    const B scale = weight.at(line, i, count);
    (Centred ? n.fma(scale, parameter_at(bias, line, i, count)) : n * scale)
        .store(place(y, line, i), count);
  }
};

template <class Real, bool Centred> struct BackwardStep {
  using B = Block<Real>;
  Normalizer<Real, Centred> normalizer;
  Projector<Real, Centred> projector;
  Plane<Real> x, dy, addend, dx, dresidual, dweight, dbias;
  TileWeight<Real> weight;
  Index ahead;
  Real alpha;

  template <bool Across> static NORMKIT_INLINE BackwardStep of(const Job<Real>& job,
                                                               const Tile<Real>& tile,
                                                               const Groups<Real>& g, int lane) {
    return {decltype(normalizer)::template of<Across>(g, lane),
            decltype(projector)::template of<Across>(g, lane),
            tile.plane[role::x],
            tile.plane[role::other],
            tile.plane[role::addend],
            tile.plane[role::out],
            tile.plane[role::side],
            tile.plane[role::dweight],
            tile.plane[role::dbias],
            {tile.plane[role::weight], job.one_plus_weight},
            tile.ahead,
            job.alpha};
  }
  template <class Count> NORMKIT_INLINE void at(int line, int i, Count count) const {
    prefetch(place(x, line, i), ahead);
    prefetch(place(dy, line, i), ahead);
    const B upstream = B::load(place(dy, line, i), count);
    const B n = normalizer.template apply<false>(B::load(place(x, line, i), count)).first(count);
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
    if (dx.data != nullptr) gradient.store(place(dx, line, i), count);
    if (dresidual.data != nullptr) {
      (gradient * B::broadcast(alpha)).store(place(dresidual, line, i), count);
    }
  }
};

template <class Real, class Step, bool Across>
void write_tile(const Job<Real>& job, const Tile<Real>& tile, const Groups<Real>& g) {
  if constexpr (Across) {
    for (int i = 0; i < tile.lanes; i += tuning::lanes) {
      const Step step = Step::template of<true>(job, tile, g, i);
      walk_column(step, tile.lines, i, tile.lanes);
    }
  } else {
    const Step step = Step::template of<false>(job, tile, g, 0);
    walk_line(step, 0, 0, tile.lanes);
  }
}

template <class Real, Source From, class Stored> struct CombineStep {
  using B = Block<Real>;
  Plane<Real> x, other, result;
  B alpha;

  template <class Count> NORMKIT_INLINE void at(int line, int i, Count count) const {
    fuse<From, Stored, Real>(B::load(place(x, line, i), count),
                             B::load(place(other, line, i), count), alpha)
        .store(place(result, line, i), count);
  }
};

// Puts a fused source's values into the side plane.
template <class Real, Source From, class Stored>
void combine_tile(const Job<Real>& job, const Tile<Real>& tile) {
  const CombineStep<Real, From, Stored> step{tile.plane[role::x], tile.plane[role::other],
                                             tile.plane[role::side],
                                             Block<Real>::broadcast(job.alpha)};
  for (int line = 0; line < tile.lines; ++line) walk_line(step, line, 0, tile.lanes);
}
