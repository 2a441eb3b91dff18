// A block: 16 lanes in as many registers as the backend needs. All kernels are written on it, and
// every operation is pinned, so backends with FMA round alike. Included inside a backend's
// namespace, after its Math and Memory.
//
// A `count` is Whole{} or the number of leading lanes in use, from 1 to 16. Loads set the other
// lanes to zero, and neither loads nor stores touch their memory.
//
// Local blocks, and structs of them, are never const: g++ 12 keeps a const aggregate in memory.

template <class Real, class = std::make_integer_sequence<int, tuning::lanes / Math<Real>::lanes>>
struct Block;

template <class Real, int... Part> struct Block<Real, std::integer_sequence<int, Part...>> {
  using M = Math<Real>;
  using Vector = typename M::Vector;
  static constexpr int parts = sizeof...(Part);
  static constexpr Index part_lanes = M::lanes;

  Vector part[sizeof...(Part)];

  static NORMKIT_INLINE Whole share(Whole, int) { return {}; }
  static NORMKIT_INLINE int share(int count, int index) {
    return parts == 1 ? count : greater(0, lesser(count - index * M::lanes, M::lanes));
  }

  // Without masks, a partial block passes through a padded copy.
  template <class Count> static constexpr bool needs_padding =
      !Memory<Real>::has_masks && std::is_same_v<Count, int>;
  template <class T> NORMKIT_NOINLINE static const T* pad(const T* from, int count, T* padded) {
    std::memset(static_cast<void*>(padded), 0, sizeof(T) * tuning::lanes);
    std::memcpy(padded, from, sizeof(T) * static_cast<unsigned>(count));
    return padded;
  }

  // Where two blocks of bfloat16 fill one register, they share a load and a conversion.
  template <class T> static constexpr bool comes_in_pairs =
      std::is_same_v<T, bfloat16>&& NORMKIT_X86&& parts == 1 && Memory<Real>::has_masks;

  // Where one block of a 16-bit type does, its two parts are narrowed together.
  template <class T> static constexpr bool fills_register =
      is_half<T>&& parts == 2 && Memory<Real>::has_masks;

  static NORMKIT_INLINE Block broadcast(Real value) {
    const Vector all = M::pin(M::broadcast(value));
    return {{(static_cast<void>(Part), all)...}};
  }
  template <class T, class Count = Whole>
  static NORMKIT_INLINE Block load(const T* from, Count count = {}) {
    if constexpr (needs_padding<Count>) {
      T padded[tuning::lanes];
      return load(count == tuning::lanes ? from : pad(from, count, padded));
    } else if constexpr (std::is_same_v<Count, EvensFirst>) {
      return {{Memory<Real>::load_evens(from), Memory<Real>::load_odds(from)}};
    } else if constexpr (comes_in_pairs<T>) {
      return {{Memory<Real>::load(from, count)}};
    } else {
      return {{Memory<Real>::load(from + Part * part_lanes, share(count, Part))...}};
    }
  }
  // A whole block goes past the cache where `streaming` holds; `to` is then aligned to its size.
  template <class T, class Count = Whole, class Flag = std::false_type>
  NORMKIT_INLINE void store(T* to, Count count = {}, [[maybe_unused]] Flag streaming = {}) const {
    if constexpr (needs_padding<Count>) {
      T padded[tuning::lanes];
      store(count == tuning::lanes ? to : padded);
      if (count != tuning::lanes) std::memcpy(to, padded, sizeof(T) * static_cast<unsigned>(count));
    } else if constexpr (fills_register<T>) {
      using Order = std::conditional_t<std::is_same_v<Count, EvensFirst>, EvensFirst, Whole>;
      Memory<Real>::store_halves(to, Memory<Real>::narrow(part[Part]..., As<T>{}, Order{}), count,
                                 streaming);
    } else if constexpr (std::is_same_v<Count, int> || std::is_same_v<Flag, std::false_type>) {
      (Memory<Real>::store(to + Part * part_lanes, part[Part], share(count, Part)), ...);
    } else if (NORMKIT_LIKELY(!streaming)) {
      store(to);
    } else {
      (Memory<Real>::stream(to + Part * part_lanes, part[Part]), ...);
    }
  }
  NORMKIT_INLINE void store_two(bfloat16* to, const Block& next, bool streaming) const {
    Memory<Real>::store_two(to, part[0], next.part[0], streaming);
  }
  // Rounds halves away from zero. The values lie within 127.5 of zero, or are NaN, which gives 0.
  NORMKIT_INLINE void store_int8(std::int8_t* to) const {
    (Memory<Real>::store_int8(to + Part * part_lanes, part[Part]), ...);
  }

  // The value that a store to T and a load would give.
  template <class T> NORMKIT_INLINE Block rounded() const {
    if constexpr (is_half<T>) {
      return {{Memory<Real>::round(part[Part], As<T>{})...}};
    } else {
      return *this;
    }
  }
  NORMKIT_INLINE Block first(Whole) const { return *this; }
  NORMKIT_INLINE Block first(int count) const {
    if (needs_padding<int> && count == tuning::lanes) return *this;
    return {{Memory<Real>::first(part[Part], share(count, Part))...}};
  }

  NORMKIT_INLINE Block operator+(const Block& b) const {
    return {{M::pin(part[Part] + b.part[Part])...}};
  }
  NORMKIT_INLINE Block operator-(const Block& b) const {
    return {{M::pin(part[Part] - b.part[Part])...}};
  }
  NORMKIT_INLINE Block operator*(const Block& b) const {
    return {{M::pin(part[Part] * b.part[Part])...}};
  }
  NORMKIT_INLINE Block operator/(const Block& b) const {
    return {{M::pin(M::divide(part[Part], b.part[Part]))...}};
  }
  NORMKIT_INLINE Block operator-() const { return {{M::pin(-part[Part])...}}; }
  // this * b + c, rounded once where the backend has FMA.
  NORMKIT_INLINE Block fma(const Block& b, const Block& c) const {
    return {{M::pin(M::fma(part[Part], b.part[Part], c.part[Part]))...}};
  }
  NORMKIT_INLINE Block root() const { return {{M::pin(M::root(part[Part]))...}}; }
  NORMKIT_INLINE Block clamped(const Block& low, const Block& high) const {
    return {{M::pin(M::min(M::max(part[Part], low.part[Part]), high.part[Part]))...}};
  }
  // 2^(k - bias), where k is the integer in the lowest bits of the mantissa.
  NORMKIT_INLINE Block low_bits_as_exponent() const {
    return {{M::low_bits_as_exponent(part[Part])...}};
  }

  // In these two, a NaN is larger than every number.
  NORMKIT_INLINE Block larger_magnitude(const Block& b) const {
    return {{M::larger_magnitude(part[Part], b.part[Part])...}};
  }
  // One bit for each lane where |this| > |b|.
  NORMKIT_INLINE unsigned beyond(const Block& b) const {
    return ((M::beyond(part[Part], b.part[Part]) << (Part * M::lanes)) | ...);
  }

  // The even or odd lanes of this block followed by `b`, for one of the four levels of a reduction.
  // Before the last, a backend may keep the lanes in an order of its own.
  NORMKIT_INLINE Block evens(const Block& b, int level) const {
    return {{Memory<Real>::evens(joined<2 * Part>(b), joined<2 * Part + 1>(b), level)...}};
  }
  NORMKIT_INLINE Block odds(const Block& b, int level) const {
    return {{Memory<Real>::odds(joined<2 * Part>(b), joined<2 * Part + 1>(b), level)...}};
  }
  template <int Position> NORMKIT_INLINE Vector joined(const Block& b) const {
    return Position < parts ? part[Position % parts] : b.part[Position % parts];
  }
};

// The lanes of a block that starts `left` elements before the end.
NORMKIT_INLINE int lanes_in(Index left) {
  return static_cast<int>(lesser<Index>(left, tuning::lanes));
}

enum class Reduction { sum, peak };

template <Reduction Kind, class B>
NORMKIT_INLINE B reduce_pairs(const B& a, const B& b, int level) {
  if constexpr (Kind == Reduction::sum) {
    return a.evens(b, level) + a.odds(b, level);
  } else {
    return a.evens(b, level).larger_magnitude(a.odds(b, level));
  }
}

// Two levels, from up to four blocks to one. Missing blocks are stood in for by the last one.
template <Reduction Kind, class Real>
NORMKIT_INLINE void reduce_four(const Real* blocks, Index count, int level, Real* result) {
  using B = Block<Real>;
  B left = reduce_pairs<Kind>(B::load(blocks),
                              B::load(blocks + lesser<Index>(1, count - 1) * tuning::lanes), level);
  B right = left;
  if (count > 2) {
    right =
        reduce_pairs<Kind>(B::load(blocks + 2 * tuning::lanes),
                           B::load(blocks + lesser<Index>(3, count - 1) * tuning::lanes), level);
  }
  reduce_pairs<Kind>(left, right, level + 1).store(result);
}

// Reduces each of up to 16 blocks to one lane of `results`. The tree is always the same, adjacent
// lanes first, so a block's result does not depend on the blocks beside it.
template <Reduction Kind, class Real>
NORMKIT_NOINLINE void reduce_blocks(const Real* blocks, int count, Real* results) {
  alignas(tuning::cache_line) Real quarters[4 * tuning::lanes];
  Index done = 0;
  do {
    reduce_four<Kind>(blocks + 4 * done * tuning::lanes, count - 4 * done, 0,
                      quarters + done * tuning::lanes);
  } while (4 * ++done < count);
  reduce_four<Kind>(quarters, done, 2, results);
}
