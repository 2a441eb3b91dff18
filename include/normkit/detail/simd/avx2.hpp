// AVX2 with FMA and F16C: loads, stores, conversions and shuffles of one register.
#pragma once

#include "normkit/detail/simd/targets.hpp"

#if NORMKIT_STEP_AVX2 || NORMKIT_NATIVE_BITS == 256
#include <immintrin.h>

namespace normkit::detail {
inline namespace NORMKIT_BUILD {
namespace avx2 {
NORMKIT_BEGIN_TARGET(NORMKIT_AVX2_FEATURES)

inline constexpr int register_bytes = 32;
using Integers = __m256i;

NORMKIT_INLINE __m256 splat(float value) { return _mm256_set1_ps(value); }
NORMKIT_INLINE __m256d splat(double value) { return _mm256_set1_pd(value); }
NORMKIT_INLINE __m256 fused(__m256 a, __m256 b, __m256 c) { return _mm256_fmadd_ps(a, b, c); }
NORMKIT_INLINE __m256d fused(__m256d a, __m256d b, __m256d c) { return _mm256_fmadd_pd(a, b, c); }

NORMKIT_INLINE __m256i load_words(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i_u*>(from));
}

// All ones in the first `count` 32-bit words.
NORMKIT_INLINE __m256i first_words(int count) {
  static constexpr int words[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
  return load_words(words + 8 - count);
}

// Stores fewer than 16 bytes, in pieces: masked stores are microcoded on AMD.
template <int Smallest> NORMKIT_INLINE void store_bytes(void* to, __m128i value, int bytes) {
  auto* next = static_cast<char*>(to);
  if ((bytes & 8) != 0) {
    std::memcpy(next, &value, 8);
    value = _mm_unpackhi_epi64(value, value);
    next += 8;
  }
  if (Smallest <= 4 && (bytes & 4) != 0) {
    std::memcpy(next, &value, 4);
    value = _mm_srli_epi64(value, 32);
    next += 4;
  }
  if (Smallest <= 2 && (bytes & 2) != 0) std::memcpy(next, &value, 2);
}

template <class T> NORMKIT_INLINE void store_first(T* to, __m256i value, int count) {
  constexpr int half = 16 / sizeof(T);
  if (count == 2 * half) return _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to), value);
  __m128i rest = _mm256_castsi256_si128(value);
  if (count >= half) {
    _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to), rest);
    rest = _mm256_extracti128_si256(value, 1);
    to += half;
  }
  store_bytes<sizeof(T)>(to, rest, count * static_cast<int>(sizeof(T)));
}

template <class Real> struct Memory;

template <> struct Memory<float> {
  static constexpr bool has_masks = true;

  static NORMKIT_INLINE __m256 widen(__m128i halves, As<float16>) {
    return _mm256_cvtph_ps(halves);
  }
  static NORMKIT_INLINE __m256 widen(__m128i halves, As<bfloat16>) {
    // The broadcast folds into the load, which leaves one shuffle.
    const __m256i to_upper_half = _mm256_setr_epi32(0x0100ffff, 0x0302ffff, 0x0504ffff, 0x0706ffff,
                                                    0x0908ffff, 0x0b0affff, 0x0d0cffff, 0x0f0effff);
    return _mm256_castsi256_ps(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(halves), to_upper_half));
  }

  static NORMKIT_INLINE __m256 load_evens(const bfloat16* from) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(load_words(from), 16));
  }
  static NORMKIT_INLINE __m256 load_odds(const bfloat16* from) {
    return _mm256_castsi256_ps(load_words(from) & _mm256_set1_epi32(-0x10000));
  }

  // Rounds 16 floats, given as their upper and lower halves, to nearest even. Arithmetic gives only
  // quiet NaNs; the saturation and the maximum keep the two largest from carrying into the sign.
  static NORMKIT_INLINE __m256i round_halves(__m256i upper, __m256i lower) {
    const __m256i even = _mm256_andnot_si256(upper, _mm256_set1_epi16(1));
    const __m256i carry = _mm256_srli_epi16(_mm256_subs_epu16(lower, even), 15);
    return _mm256_max_epu16(_mm256_adds_epi16(upper, carry), upper);
  }
  static NORMKIT_INLINE __m256i narrow(__m256 evens, __m256 odds, As<bfloat16>, EvensFirst) {
    const __m256i a = _mm256_castps_si256(evens);
    const __m256i b = _mm256_castps_si256(odds);
    return round_halves(_mm256_blend_epi16(_mm256_srli_epi32(a, 16), b, 0xaa),
                        _mm256_blend_epi16(a, _mm256_slli_epi32(b, 16), 0xaa));
  }
  static NORMKIT_INLINE __m256i narrow(__m256 low, __m256 high, As<bfloat16>, Whole) {
    const __m256i apart = _mm256_setr_epi64x(0x0f0e0b0a07060302, 0x0d0c090805040100,
                                             0x0f0e0b0a07060302, 0x0d0c090805040100);
    const __m256i a = _mm256_shuffle_epi8(_mm256_castps_si256(low), apart);
    const __m256i b = _mm256_shuffle_epi8(_mm256_castps_si256(high), apart);
    return _mm256_permute4x64_epi64(
        round_halves(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)), 0xd8);
  }
  static NORMKIT_INLINE __m256i narrow(__m256 low, __m256 high, As<float16>, Whole) {
    return _mm256_set_m128i(_mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT));
  }

  static NORMKIT_INLINE __m256 round(__m256 value, As<float16> type) {
    return widen(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT), type);
  }
  // The comparison is assembly so that -ffinite-math-only cannot drop it.
  static NORMKIT_INLINE __m256 round(__m256 value, As<bfloat16>) {
    __m256i number;
    __asm__("vcmpordps {%1, %1, %0|%0, %1, %1}" : "=x"(number) : "x"(value));
    const __m256i bits = _mm256_castps_si256(value);
    const __m256i odd = _mm256_srli_epi32(bits, 16) & _mm256_set1_epi32(1);
    const __m256i nudge = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff)) & number;
    return _mm256_castsi256_ps(_mm256_add_epi32(bits, nudge) & _mm256_set1_epi32(-0x10000));
  }

  static NORMKIT_INLINE __m256 load(const float* from, Whole) { return _mm256_loadu_ps(from); }
  static NORMKIT_INLINE __m256 load(const float* from, int count) {
    return _mm256_maskload_ps(from, first_words(count));
  }
  template <class Half> static NORMKIT_INLINE __m256 load(const Half* from, Whole) {
    return widen(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from)), As<Half>{});
  }
  template <class Half> static NORMKIT_INLINE __m256 load(const Half* from, int count) {
    // Masks cover pairs, so an odd last element is fetched alone.
    __m128i halves = _mm_maskload_epi32(static_cast<const int*>(static_cast<const void*>(from)),
                                        _mm256_castsi256_si128(first_words(count >> 1)));
    if ((count & 1) != 0) {
      const __m128i last = _mm_cmpeq_epi16(_mm_set1_epi16(static_cast<short>(count)),
                                           _mm_setr_epi16(1, 2, 3, 4, 5, 6, 7, 8));
      halves |= last & _mm_set1_epi16(with_bits<short>(from[count - 1]));
    }
    return widen(halves, As<Half>{});
  }

  static NORMKIT_INLINE void store(float* to, __m256 value, Whole) { _mm256_storeu_ps(to, value); }
  static NORMKIT_INLINE void store(float* to, __m256 value, int count) {
    store_first(to, _mm256_castps_si256(value), count);
  }
  template <class Half>
  static NORMKIT_INLINE void store_halves(Half* to, __m256i value, Whole, bool streaming) {
    if (NORMKIT_LIKELY(!streaming))
      return _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to), value);
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), value);
  }
  template <class Half>
  static NORMKIT_INLINE void store_halves(Half* to, __m256i value, int count, bool) {
    store_first(to, value, count);
  }

  static NORMKIT_INLINE void stream(float* to, __m256 value) { _mm256_stream_ps(to, value); }
  static NORMKIT_INLINE void end_streaming() { _mm_sfence(); }

  static NORMKIT_INLINE void store_int8(std::int8_t* to, __m256 value) {
    const __m256 sign_bit = _mm256_castsi256_ps(_mm256_set1_epi32(~magnitude_mask<float>));
    const __m256 nudge = _mm256_or_ps(_mm256_and_ps(value, sign_bit), splat(0x1.fffffep-2F));
    const __m256i low_bytes =
        _mm256_shuffle_epi8(_mm256_cvttps_epi32(value + nudge), _mm256_set1_epi32(0x0c080400));
    const __m256i packed = _mm256_permutevar8x32_epi32(low_bytes, _mm256_set1_epi64x(4LL << 32));
    _mm_storel_epi64(reinterpret_cast<__m128i_u*>(to), _mm256_castsi256_si128(packed));
  }

  static NORMKIT_INLINE __m256 first(__m256 value, int count) {
    return _mm256_and_ps(value, _mm256_castsi256_ps(first_words(count)));
  }
  // Shuffles across the two halves of a register are slow. The first two levels of the tree stay
  // within them, the third joins them, and the last puts the results in order.
  static NORMKIT_INLINE __m256 evens(__m256 a, __m256 b, int level) {
    if (level == 2) return _mm256_permute2f128_ps(a, b, 0x20);
    return in_order(_mm256_shuffle_ps(a, b, 0x88), level);
  }
  static NORMKIT_INLINE __m256 odds(__m256 a, __m256 b, int level) {
    if (level == 2) return _mm256_permute2f128_ps(a, b, 0x31);
    return in_order(_mm256_shuffle_ps(a, b, 0xdd), level);
  }
  static NORMKIT_INLINE __m256 in_order(__m256 pairs, int level) {
    if (level < 3) return pairs;
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(pairs), 0xd8));
  }
  static NORMKIT_INLINE unsigned greater_bits(__m256i a, __m256i b) {
    return static_cast<unsigned>(_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(a, b))));
  }
};

template <> struct Memory<double> {
  static constexpr bool has_masks = true;

  static NORMKIT_INLINE __m256d load(const double* from, Whole) { return _mm256_loadu_pd(from); }
  static NORMKIT_INLINE __m256d load(const double* from, int count) {
    return _mm256_maskload_pd(from, first_words(2 * count));
  }
  static NORMKIT_INLINE __m256d load(const float* from, Whole) {
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
  }
  static NORMKIT_INLINE void store(double* to, __m256d value, Whole) {
    _mm256_storeu_pd(to, value);
  }
  static NORMKIT_INLINE void store(double* to, __m256d value, int count) {
    store_first(to, _mm256_castpd_si256(value), count);
  }
  static NORMKIT_INLINE void store(float* to, __m256d value, Whole) {
    _mm_storeu_ps(to, _mm256_cvtpd_ps(value));
  }
  static NORMKIT_INLINE void stream(double* to, __m256d value) { _mm256_stream_pd(to, value); }

  static NORMKIT_INLINE __m256d first(__m256d value, int count) {
    return _mm256_and_pd(value, _mm256_castsi256_pd(first_words(2 * count)));
  }
  static NORMKIT_INLINE __m256d evens(__m256d a, __m256d b, int) {
    return _mm256_permute4x64_pd(_mm256_unpacklo_pd(a, b), 0xd8);
  }
  static NORMKIT_INLINE __m256d odds(__m256d a, __m256d b, int) {
    return _mm256_permute4x64_pd(_mm256_unpackhi_pd(a, b), 0xd8);
  }
  static NORMKIT_INLINE unsigned greater_bits(__m256i a, __m256i b) {
    return static_cast<unsigned>(_mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpgt_epi64(a, b))));
  }
};

#include "normkit/detail/simd/x86_math.inc"

NORMKIT_END_TARGET
}  // namespace avx2
}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
#endif
