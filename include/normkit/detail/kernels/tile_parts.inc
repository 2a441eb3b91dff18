// How the tile kernels reach memory: conversions for staging, planes, and walks over them.

// These two request the memory that follows their line, which a later tile will want.
template <class Real, class T> void widen_line(const void* from, Real* to, int count) {
  const T* const values = static_cast<const T*>(from);
  int i = 0;
  for (; i + tuning::lanes <= count; i += tuning::lanes) {
    prefetch(values, i + count);
    Block<Real>::load(values + i).store(to + i);
  }
  if (i < count) Block<Real>::load(values + i, count - i).store(to + i, count - i);
}

template <class Real, class T> void narrow_line(const Real* from, void* to, int count) {
  T* const values = static_cast<T*>(to);
  int i = 0;
  for (; i + tuning::lanes <= count; i += tuning::lanes) {
    prefetch(values, i + count);
    Block<Real>::load(from + i).store(values + i);
  }
  if (i < count) Block<Real>::load(from + i, count - i).store(values + i, count - i);
}

template <class Real> void end_streaming() { Memory<float>::end_streaming(); }

// Both are padded to whole blocks.
template <class Real> void add_lines(Real* to, const Real* from, int count) {
  using B = Block<Real>;
  for (int i = 0; i < count; i += tuning::lanes)
    (B::load(to + i) + B::load(from + i)).store(to + i);
}

template <class Real> NORMKIT_INLINE Real* place(const Plane<Real>& plane, Index line, Index i) {
  return plane.data + line * plane.pitch + i;
}

// A plane of x's shape. Half is x's type where that has 16 bits, and otherwise void.
template <class Real, class Half> struct TileTensor {
  using B = Block<Real>;
  Plane<Real> plane;

  NORMKIT_INLINE Half* halves(Index line, Index i) const {
    return static_cast<Half*>(static_cast<void*>(plane.data)) + line * plane.pitch + i;
  }
  template <class Count> NORMKIT_INLINE B load(Index line, Index i, Count count) const {
    if constexpr (!std::is_void_v<Half>) {
      if (NORMKIT_LIKELY(plane.halves)) return B::load(halves(line, i), count);
    }
    return B::load(place(plane, line, i), count);
  }
  NORMKIT_INLINE void request(Index line, Index i, Index ahead) const {
    if constexpr (!std::is_void_v<Half>) {
      if (plane.halves) prefetch(halves(line, i), ahead);
    } else {
      prefetch(place(plane, line, i), ahead);
    }
  }
  template <class Count> NORMKIT_INLINE void store(Index line, Index i, const B& value, Count count,
                                                   Index ahead, bool streaming) const {
    if constexpr (!std::is_void_v<Half>) {
      if (NORMKIT_LIKELY(plane.halves)) {
        prefetch(halves(line, i), ahead);
        return value.store(halves(line, i), count);
      }
    }
    if (!streaming) prefetch(place(plane, line, i), ahead);
    value.store(place(plane, line, i), count, streaming);
  }
};

template <class Real, class Count> NORMKIT_INLINE Block<Real> parameter_at(const Plane<Real>& plane,
                                                                           Index line, Index i,
                                                                           Count count) {
  if (plane.repeats) return Block<Real>::broadcast(*place(plane, line, 0));
  return Block<Real>::load(place(plane, line, i), count);
}

// Calls step.at(line, i, count) for the lanes from `begin` to `end` of one line.
template <class Step>
NORMKIT_INLINE void walk_line(Step& step, Index line, Index begin, Index end) {
  Index i = begin;
  if constexpr (is_tuned) {
    for (; i + tuning::lanes <= end; i += tuning::lanes) step.at(line, i, Whole{});
  }
  for (; i < end; i += tuning::lanes) step.at(line, i, lanes_in(end - i));
}

// The same for one block of every line.
template <class Step>
NORMKIT_INLINE void walk_column(Step& step, Index lines, Index i, Index lanes) {
  if (is_tuned && i + tuning::lanes <= lanes) {
    for (Index line = 0; line < lines; ++line) step.at(line, i, Whole{});
  } else {
    for (Index line = 0; line < lines; ++line) step.at(line, i, lanes_in(lanes - i));
  }
}

template <class Real> struct TileWeight {
  Plane<Real> plane;
  bool plus_one;

  template <class Count> NORMKIT_INLINE Block<Real> at(Index line, Index i, Count count) const {
    Block<Real> weight = parameter_at(plane, line, i, count);
    return plus_one ? weight + Block<Real>::broadcast(1) : weight;
  }
};
