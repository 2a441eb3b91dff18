// A Vector is one register, and a Block is two: what one register of 16-bit elements widens to.
// Every result is pinned, so all backends with FMA round alike under any flags.
#ifndef NORMKIT_SIMD_BLOCK
#define NORMKIT_SIMD_BLOCK
#include "normkit/detail/simd/avx2.hpp"
#include "normkit/detail/simd/avx512.hpp"
#include "normkit/detail/simd/neon.hpp"
#include "normkit/detail/simd/scalar.hpp"
#include "normkit/detail/simd/xsimd_memory.hpp"

NORMKIT_BEGIN_DETAIL
// A pattern gives the lane that each place of a vector takes: that of a, or from `lanes` on of b.
template <int Half> struct Interleaved {
  static constexpr int lane(int place, int lanes) {
    return (place + Half * lanes) / 2 + (place + Half * lanes) % 2 * lanes;
  }
};
// Of the pieces that have so many Lanes.
template <int First, int Lanes = 1> struct EverySecond {
  static constexpr int lane(int place, int) { return place + (place / Lanes + First) * Lanes; }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/simd/block.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Beside AVX2, a backend without FMA runs only on CPUs from before 2013 and on Atoms. It then keeps
// to the shortest form of the kernels along groups, which spares every program a third of its
// compile time.
inline constexpr bool is_tuned = NORMKIT_TARGET > 128 || !NORMKIT_AVX2 || NORMKIT_FMA;

inline constexpr bool has_wide_registers = NORMKIT_TARGET >= 512;

// See Block. Where one instruction narrows to bfloat16, a split would only add to it.
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
inline constexpr bool has_split_blocks = false;
#else
inline constexpr bool has_split_blocks = NORMKIT_TARGET > 128 || NORMKIT_NEON;
#endif

template <class Real, class M = Math<Real>> struct Vector {
  static constexpr int lanes = M::lanes;

  typename M::Register raw;

  static NORMKIT_HOT Vector broadcast(Real value) { return {M::broadcast(value)}; }
  template <class T> static NORMKIT_HOT Vector load(const T* from) {
    return {Memory<Real>::load(from)};
  }
  template <class T> NORMKIT_HOT void store(T* to) const { Memory<Real>::store(to, raw); }
  // Rounds halves away from zero, or ToEven. The values lie within 127.5 of zero. In the first case
  // they may be NaN, which gives 0.
  template <bool ToEven = false> NORMKIT_HOT void store_int8(std::int8_t* to) const {
    Memory<Real>::template store_int8<ToEven>(to, raw);
  }
  NORMKIT_HOT Real first_lane() const {
    Real value;
    std::memcpy(&value, &raw, sizeof value);
    return value;
  }

  NORMKIT_HOT Vector operator+(Vector b) const { return {M::add(raw, b.raw)}; }
  NORMKIT_HOT Vector operator-(Vector b) const { return {M::subtract(raw, b.raw)}; }
  NORMKIT_HOT Vector operator*(Vector b) const { return {M::multiply(raw, b.raw)}; }
  NORMKIT_HOT Vector operator/(Vector b) const { return {M::pin(M::divide(raw, b.raw))}; }
#if NORMKIT_GNU
  NORMKIT_HOT Vector operator-() const { return {M::pin(-raw)}; }
#else
  NORMKIT_HOT Vector operator-() const { return *this * broadcast(-1); }
#endif
  // this * b + c, rounded once where the backend has FMA.
  NORMKIT_HOT Vector fma(Vector b, Vector c) const { return {M::fma(raw, b.raw, c.raw)}; }
  NORMKIT_HOT Vector root() const { return {M::pin(M::root(raw))}; }
  NORMKIT_HOT Vector larger(Vector b) const { return {M::larger(raw, b.raw)}; }
  NORMKIT_HOT Vector smaller(Vector b) const { return {M::smaller(raw, b.raw)}; }
  // 2^(k - bias), where k is the integer in the lowest bits of the mantissa.
  NORMKIT_HOT Vector low_bits_as_exponent() const { return {M::low_bits_as_exponent(raw)}; }

  NORMKIT_HOT Vector absolute() const { return {M::absolute(raw)}; }
  // In these three, a NaN is larger than every number. The first passes over a b that is negative,
  // and the second over one that is positive. This vector must not be.
  NORMKIT_HOT Vector larger_magnitude(Vector b) const { return {M::larger_magnitude(raw, b.raw)}; }
  NORMKIT_HOT Vector larger_negative(Vector b) const { return {M::larger_negative(raw, b.raw)}; }
  // One bit for each lane where |this| > |b|.
  NORMKIT_HOT unsigned beyond(Vector b) const { return M::beyond(raw, b.raw); }
};

// Vector::store_int8 for the vectors of `most_lanes` values.
template <bool ToEven = false, class Float>
NORMKIT_HOT void store_int8(std::int8_t* to, const Vector<Float>* values) {
  if constexpr (NORMKIT_TARGET == 256) {
    Memory<Float>::template store_32_int8<ToEven>(to, values[0].raw, values[1].raw, values[2].raw,
                                                  values[3].raw);
  } else {
    NORMKIT_UNROLL
    for (int i = 0; i < most_lanes; i += Vector<Float>::lanes)
      values++->template store_int8<ToEven>(to + i);
  }
}

template <class Pattern, class Real, int... Place>
NORMKIT_HOT Vector<Real> permuted(Vector<Real> a, Vector<Real> b,
                                  std::integer_sequence<int, Place...>) {
  constexpr int lanes = Vector<Real>::lanes;
#if NORMKIT_GNU && (NORMKIT_TARGET > 128 || NORMKIT_XSIMD)
#if NORMKIT_TARGET > 128
  const auto left = a.raw, right = b.raw;
#elif NORMKIT_WASM
  typedef Real Lanes __attribute__((vector_size(16)));  // its own registers hold integers
  const auto left = Lanes(a.raw.data), right = Lanes(b.raw.data);
#else
  const auto left = a.raw.data, right = b.raw.data;
#endif
#if NORMKIT_WASM
  return {
      v128_t(NORMKIT_SHUFFLE(decltype(left < right), left, right, Pattern::lane(Place, lanes)...))};
#else
  constexpr int order[] = {Pattern::lane(Place, lanes)...};
  return {NORMKIT_SHUFFLE(decltype(left < right), left, right, order[Place]...)};
#endif
#elif NORMKIT_TARGET > 128
  return {Math<Real>::template pick<Pattern::lane(Place, lanes)...>(a.raw, b.raw)};
#else
  Real both[2 * sizeof...(Place)];
  a.store(both);
  b.store(both + lanes);
  const Real picked[] = {both[Pattern::lane(Place, lanes)]...};
  return Vector<Real>::load(picked);
#endif
}

template <class Pattern, class Real>
NORMKIT_HOT Vector<Real> permuted(Vector<Real> a, Vector<Real> b) {
  return permuted<Pattern>(a, b, std::make_integer_sequence<int, Vector<Real>::lanes>{});
}

// One number, as the cheapest kind of vector.
#if NORMKIT_TARGET > 128 && NORMKIT_GNU
template <class Real> using Lane = Vector<Real, LaneMath<Real>>;
#else
template <class Real> using Lane = Vector<Real>;
#endif

// A `count` is Whole{} or the number of leading elements in use, at least 1, as an int or as Few.
// Loads set the other lanes to zero, and neither loads nor stores touch their memory.
//
// A block of bfloat16 may be Split, with its even elements in `low` and the odd ones in `high`.
// That takes no shuffle, and serves wherever all tensors are alike. A NaN that such a block stores
// must have a bfloat16's payload, as those that come from its tensors or from arithmetic do.
template <class Real> struct Block {
  using V = Vector<Real>;
  using Io = Memory<Real>;
  static constexpr int lanes = 2 * V::lanes;

  V low, high;

  // Whether a whole block is converted at once.
  template <class T> static constexpr bool is_paired = is_half<T> &&
                                                       (NORMKIT_TARGET > 128 || NORMKIT_NEON);
  // Without masks, a partial block passes through a padded copy.
  template <class T> static constexpr bool has_masks = NORMKIT_TARGET > 128 &&
                                                       (is_half<T> || sizeof(T) == sizeof(Real));
  template <class T> NORMKIT_NOINLINE static const T* pad(const T* from, int count, T* padded) {
    std::memset(static_cast<void*>(padded), 0, sizeof(T) * lanes);
    std::memcpy(padded, from, sizeof(T) * static_cast<unsigned>(count));
    return padded;
  }
  template <bool Split, class T>
  NORMKIT_NOINLINE static void store_by_copy(T* to, int count, Block block) {
    T padded[std::size_t{lanes}];
    block.store<Split>(padded);
    std::memcpy(to, padded, sizeof(T) * static_cast<unsigned>(count));
  }

  static NORMKIT_HOT Block broadcast(Real value) {
    V all = V::broadcast(value);
    return {all, all};
  }
  template <class T> static NORMKIT_HOT Block repeat(const T* from) {
    if constexpr (is_half<T> && has_masks<T>) return {{Io::repeat(from)}, {Io::repeat(from)}};
    return broadcast(with_bits<T>(*from));
  }

  template <bool Split = false, class T, class Count = Whole>
  static NORMKIT_HOT Block load(const T* from, Count count = {}) {
    constexpr bool whole = std::is_same_v<Count, Whole>;
    if constexpr (whole && !Split && !(NORMKIT_NEON && is_half<T>)) {
      return {{Io::load(from)}, {Io::load(from + V::lanes)}};
    } else if constexpr (!whole && !has_masks<T>) {
      T padded[std::size_t{lanes}];
      return load<Split>(count == lanes ? from : pad(from, count, padded));
    } else {
      Block block;
      if constexpr (!is_half<T>) {
        Io::load_first(from, count, block.low.raw, block.high.raw);
        if constexpr (std::is_same_v<Count, Few>) block.high = V::broadcast(0);
      } else if constexpr (whole) {
        Io::template widen_both<Split, T>(Io::load_halves(from), block.low.raw, block.high.raw);
      } else {
        Io::template widen_both<Split, T>(Io::load_first_halves(from, count), block.low.raw,
                                          block.high.raw);
      }
      return block;
    }
  }

  // Stores at line + i. With `streams`, a whole block that is aligned goes past the cache.
  template <bool Split = false, class T, class Count = Whole>
  NORMKIT_HOT void store(T* line, Count count = {}, Index i = 0, bool streams = false,
                         Streaming how = Streaming::try_pieces) const {
    T* const to = line + i;
    constexpr bool whole = std::is_same_v<Count, Whole>;
    if constexpr (whole && is_paired<T>) {
      Io::store_whole(line, i, streams, how, narrowed<Split, T>());
    } else if constexpr (has_masks<T> && is_half<T>) {
      Io::store_first_halves(to, count, narrowed<Split, T>());
    } else if constexpr (has_masks<T> && whole) {
      Io::store_whole(line, i, streams, how, low.raw, high.raw);
    } else if constexpr (has_masks<T>) {
      // Even an empty store fetches its cache line, which may be one that streams (Zen 5).
      if (has_wide_registers && NORMKIT_UNLIKELY(streams) && count <= V::lanes)
        return Io::store_first(to, Few{count}, low.raw, high.raw);
      Io::store_first(to, count, low.raw, high.raw);
    } else if constexpr (whole) {
      Io::store(to, low.raw);
      Io::store(to + V::lanes, high.raw);
    } else {
      count == lanes ? store<Split>(to) : store_by_copy<Split>(to, count, {low, high});
    }
  }
  template <bool Split, class T> NORMKIT_HOT auto narrowed() const {
    if constexpr (Split) return Io::narrow_split(low.raw, high.raw);
    if constexpr (!Split) return Io::narrow(low.raw, high.raw, As<T>{});
  }

  // The value that a store to T and a load would give.
  template <class T, bool Split = false> NORMKIT_HOT Block rounded() const {
    Block block{low, high};
    if constexpr (Split && NORMKIT_TARGET > 128) {
      return {{Io::round_in_place(low.raw)}, {Io::round_in_place(high.raw)}};
    } else if constexpr (is_paired<T>) {
      Io::template widen_both<Split, T>(narrowed<Split, T>(), block.low.raw, block.high.raw);
    } else if constexpr (is_half<T> && is_tuned) {
      return {{Io::round(low.raw, As<T>{})}, {Io::round(high.raw, As<T>{})}};
    } else if constexpr (is_half<T>) {
      return {round_out_of_line<T>(low), round_out_of_line<T>(high)};
    }
    return block;
  }
  template <class T> NORMKIT_NOINLINE static V round_out_of_line(V value) {
    return {Io::round(value.raw, As<T>{})};
  }
  template <bool Split> NORMKIT_HOT Block in_order() const {
    if constexpr (Split)
      return {permuted<Interleaved<0>>(low, high), permuted<Interleaved<1>>(low, high)};
    return {low, high};
  }
  template <bool Split = true> NORMKIT_HOT Block split() const {
    Block block{low, high};
    if constexpr (Split && NORMKIT_TARGET == 256 && sizeof(Real) == 4) {
      Io::split(block.low.raw, block.high.raw);
    } else if constexpr (Split) {
      return {permuted<EverySecond<0>>(low, high), permuted<EverySecond<1>>(low, high)};
    }
    return block;
  }
  // g++ would otherwise load a block again for each use.
  NORMKIT_HOT Block in_registers() const {
    return {{Math<Real>::pin(low.raw)}, {Math<Real>::pin(high.raw)}};
  }
  static constexpr int in_use(Whole) { return lanes; }
  static constexpr int in_use(int count) { return count; }
  template <bool Split = false> NORMKIT_HOT Block first(Whole) const { return *this; }
  template <bool Split = false> NORMKIT_HOT Block first(int count) const {
    return {{Io::first(low.raw, Split ? (count + 1) / 2 : count, 0)},
            {Io::first(high.raw, Split ? count / 2 : count, Split ? 0 : V::lanes)}};
  }

  NORMKIT_HOT Block operator+(const Block& b) const { return {low + b.low, high + b.high}; }
  NORMKIT_HOT Block operator-(const Block& b) const { return {low - b.low, high - b.high}; }
  NORMKIT_HOT Block operator*(const Block& b) const { return {low * b.low, high * b.high}; }
};

// The elements of a block that starts `left` before the end.
template <class Real> NORMKIT_HOT int lanes_in(Index left) {
  return static_cast<int>(lesser<Index>(left, Block<Real>::lanes));
}

template <class Real>
NORMKIT_HOT Block<Real> fma(const Block<Real>& a, const Block<Real>& b, const Block<Real>& c) {
  return {a.low.fma(b.low, c.low), a.high.fma(b.high, c.high)};
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
