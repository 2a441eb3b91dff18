// The sources and parameters of one row.

// A weight or bias. `Usual` promises that it is absent by type, or varies and needs no 1 added.
template <class Real, class T> struct RowParameter {
  using B = Block<Real>;
  const T* data;  // null where `constant` serves the whole row
  B constant;
  bool plus_one;

  static NORMKIT_INLINE bool is_usual(const Rows<Real>& rows, int which) {
    return std::is_void_v<T> || (rows.data[which] != nullptr && rows.step[which] == 1);
  }
  template <bool Usual> static NORMKIT_INLINE RowParameter of(const Rows<Real>& rows, int which,
                                                              Index row, const B& neutral,
                                                              bool plus_one) {
    if constexpr (!std::is_void_v<T>) {
      if (Usual || is_usual(rows, which)) {
        return {rows.template at<T>(which, row), neutral, plus_one};
      }
      if (rows.data[which] != nullptr) {
        B value = B::broadcast(with_bits<T>(*rows.template at<T>(which, row)));
        return {nullptr, plus_one ? value + neutral : value, false};
      }
    }
    return {nullptr, neutral, false};
  }
  template <bool Usual, class Count> NORMKIT_INLINE B at(Index i, Count count) const {
    if constexpr (!std::is_void_v<T>) {
      if constexpr (Usual) return B::load(data + i, count);
      if (NORMKIT_LIKELY(data != nullptr)) {
        B value = B::load(data + i, count);
        return plus_one ? value + constant : value;
      }
    }
    return constant;
  }
};

// The values that the forward normalizes. Each is read `first` to be measured, `again` any number
// of times, and is passed to `keep` just before its output is stored.
template <class S> struct RowSource {
  using Real = typename S::Real;
  using Side = typename S::Side;
  using B = Block<Real>;
  static constexpr bool stashes = S::source == Source::gate;

  const typename S::X* x;
  const typename S::Other* other;
  Side* sum;
  Real* stash;
  B alpha;
  bool streaming_job;

  // Reading a sum or a gate back costs less than forming it twice. Only an fp32 sum that can bypass
  // the cache waits to be stored beside y.
  NORMKIT_INLINE bool stores_first() const {
    return !std::is_void_v<Side> && (!std::is_same_v<Side, Real> || !streaming_job);
  }

  static NORMKIT_INLINE RowSource of(const Job<Real>& job, const Rows<Real>& rows, Index row,
                                     Real* stash) {
    return {rows.template at<typename S::X>(role::x, row),
            rows.template at<typename S::Other>(role::other, row),
            rows.template at<Side>(role::side, row),
            stash,
            B::broadcast(job.alpha),
            job.stream};
  }
  template <class Count> NORMKIT_INLINE B compute(Index i, Count count) const {
    if constexpr (S::source == Source::plain) {
      return B::load(x + i, count);
    } else {
      return fuse<S::source, Side, Real>(B::load(x + i, count), B::load(other + i, count), alpha);
    }
  }
  template <class Count> NORMKIT_INLINE B first(Index i, Count count) const {
    if constexpr (!std::is_void_v<Side>) {
      if (stores_first()) {
        // Block by block: the sum may be one of its own terms, and a wider load would wait for it.
        const std::conditional_t<std::is_same_v<Count, int>, int, Whole> alone = count;
        B value = alpha.fma(B::load(other + i, alone), B::load(x + i, alone));
        value.store(sum + i, alone);
        return std::is_same_v<Side, Real> ? value : B::load(sum + i, alone);
      }
    }
    B value = compute(i, count);
    if constexpr (stashes) value.store(stash + i, count);
    return value;
  }
  template <class Count> NORMKIT_INLINE B again(Index i, Count count) const {
    if constexpr (!std::is_void_v<Side>) {
      if (stores_first()) return B::load(sum + i, count);
    }
    if constexpr (stashes) return B::load(stash + i, count);
    return compute(i, count);
  }
  template <class Count>
  NORMKIT_INLINE void keep(Index i, const B& value, Count count, bool streaming) const {
    if constexpr (!std::is_void_v<Side>) {
      if (!stores_first()) value.store(sum + i, count, streaming);
    }
  }
};

// The elements from `data` to the next start of a cache line.
template <class T> NORMKIT_INLINE Index to_cache_line([[maybe_unused]] const T* data) {
  if constexpr (std::is_void_v<T>) {
    return 0;
  } else {
    return static_cast<Index>((0 - reinterpret_cast<std::uintptr_t>(data)) % tuning::cache_line /
                              sizeof(T));
  }
}

// A second output streams with the first where the same head aligns both, unless its memory has
// just been read as one of the inputs.
template <class T, class Out>
NORMKIT_INLINE bool streams_beside(const T* second, const Out* out, const void* a, const void* b) {
  if constexpr (std::is_void_v<T>) {
    return false;
  } else {
    return to_cache_line(second + to_cache_line(out)) == 0 && second != a && second != b;
  }
}
