// AVX-512 (F, BW, DQ, VL): loads, stores, conversions and shuffles of one register.
#pragma once

#include "normkit/detail/simd/targets.hpp"

#if NORMKIT_STEP_AVX512 || NORMKIT_NATIVE_BITS == 512
#include <immintrin.h>

namespace normkit::detail {
inline namespace NORMKIT_BUILD {
namespace avx512 {
NORMKIT_BEGIN_TARGET(NORMKIT_AVX512_FEATURES)

inline constexpr int register_bytes = 64;
using Integers = __m512i;

NORMKIT_INLINE __m512 splat(float value) { return _mm512_set1_ps(value); }
NORMKIT_INLINE __m512d splat(double value) { return _mm512_set1_pd(value); }
NORMKIT_INLINE __m512 fused(__m512 a, __m512 b, __m512 c) { return _mm512_fmadd_ps(a, b, c); }
NORMKIT_INLINE __m512d fused(__m512d a, __m512d b, __m512d c) { return _mm512_fmadd_pd(a, b, c); }

template <class Real> struct Memory;

template <> struct Memory<float> {
  static constexpr bool has_masks = true;

  static NORMKIT_INLINE __mmask16 mask(int count) {
    return static_cast<__mmask16>((1U << count) - 1);
  }

  static NORMKIT_INLINE __m512 widen(__m256i halves, As<float16>) {
    return _mm512_cvtph_ps(halves);
  }
  static NORMKIT_INLINE __m512 widen(__m256i halves, As<bfloat16>) {
    return widen_from(_mm512_castsi256_si512(halves), 0);
  }
  static NORMKIT_INLINE __m512 widen_from(__m512i halves, int first) {
    const __m512i positions =
        _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i to_upper_half = _mm512_slli_epi32(positions | _mm512_set1_epi32(first), 16);
    return _mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(0xaaaaaaaaU, to_upper_half, halves));
  }

  // The CPU may have an instruction that rounds to bfloat16. It flushes subnormals to zero, so it
  // is used only where there are none.
  static NORMKIT_INLINE __mmask16 subnormals(__m512 value) {
    return _mm512_fpclass_ps_mask(value, 0x20);
  }
  static NORMKIT_INLINE bool can_convert(__mmask16 subnormal_lanes) {
    __mmask16 missing = NORMKIT_BIT(__AVX512BF16__) ? 0 : 1;
#if NORMKIT_STEP_AVX512
    // The tier is set before any kernel runs. Hiding the load lets it leave loops that store.
    __asm__("kmovw {(%1), %0|%0, WORD PTR [%1]}" : "=k"(missing) : "r"(&chosen_tier));
#endif
    return _kortestz_mask16_u8(subnormal_lanes, missing) != 0;
  }

  // The upper half of each lane is the rounded value. Arithmetic gives only quiet NaNs, which
  // survive truncation; the comparison is assembly so that -ffinite-math-only cannot drop it.
  static NORMKIT_INLINE __m512i round_upper_half(__m512 value) {
    __mmask16 number = 0;
    __asm__("vcmpordps {%1, %1, %0|%0, %1, %1}" : "=k"(number) : "v"(value));
    const __m512i bits = _mm512_castps_si512(value);
    const __mmask16 odd = _mm512_mask_test_epi32_mask(number, bits, _mm512_set1_epi32(0x10000));
    const __m512i ties_down = _mm512_mask_add_epi32(bits, number, bits, _mm512_set1_epi32(0x7fff));
    return _mm512_mask_add_epi32(ties_down, odd, ties_down, _mm512_set1_epi32(1));
  }
  static NORMKIT_INLINE __m256i narrow(__m512 value, As<float16>) {
    return _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT);
  }
  static NORMKIT_INLINE __m256i narrow(__m512 value, As<bfloat16>) {
    if (NORMKIT_LIKELY(can_convert(subnormals(value)))) {
      __m256i halves;
      __asm__ volatile("vcvtneps2bf16 {%1, %0|%0, %1}" : "=v"(halves) : "v"(value));
      return halves;
    }
    return narrow_in_integers(value);
  }
  static NORMKIT_INLINE __m256i narrow_in_integers(__m512 value) {
    const __m256i upper_halves =
        _mm256_setr_epi16(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    return _mm512_castsi512_si256(
        _mm512_permutexvar_epi16(_mm512_castsi256_si512(upper_halves), round_upper_half(value)));
  }

  template <class Half> static NORMKIT_INLINE __m512 round(__m512 value, As<Half> type) {
    return widen(narrow(value, type), type);
  }

  static NORMKIT_INLINE __m512 load(const float* from, Whole) { return _mm512_loadu_ps(from); }
  static NORMKIT_INLINE __m512 load(const float* from, int count) {
    return _mm512_maskz_loadu_ps(mask(count), from);
  }
  template <class Half> static NORMKIT_INLINE __m512 load(const Half* from, Whole) {
    return widen(_mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from)), As<Half>{});
  }
  template <class Half> static NORMKIT_INLINE __m512 load(const Half* from, int count) {
    return widen(_mm256_maskz_loadu_epi16(mask(count), from), As<Half>{});
  }

  static NORMKIT_INLINE __m512 load(const bfloat16* from, LowOfTwo) {
    return widen_from(_mm512_loadu_si512(from), 0);
  }
  static NORMKIT_INLINE __m512 load(const bfloat16* from, HighOfTwo) {
    return widen_from(_mm512_loadu_si512(from - 16), 16);
  }

  static NORMKIT_INLINE void store_two(bfloat16* to, __m512 low, __m512 high, bool streaming) {
    __m512i halves;
    if (NORMKIT_LIKELY(can_convert(_kor_mask16(subnormals(low), subnormals(high))))) {
      __asm__ volatile("vcvtne2ps2bf16 {%1, %2, %0|%0, %2, %1}"
                       : "=v"(halves)
                       : "v"(low), "v"(high));
    } else {
      halves = _mm512_inserti64x4(_mm512_castsi256_si512(narrow_in_integers(low)),
                                  narrow_in_integers(high), 1);
    }
    streaming ? _mm512_stream_si512(reinterpret_cast<__m512i*>(to), halves)
              : _mm512_storeu_si512(to, halves);
  }
  static NORMKIT_INLINE void store(float* to, __m512 value, Whole) { _mm512_storeu_ps(to, value); }
  static NORMKIT_INLINE void store(float* to, __m512 value, int count) {
    _mm512_mask_storeu_ps(to, mask(count), value);
  }
  template <class Half> static NORMKIT_INLINE void store(Half* to, __m512 value, Whole) {
    _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to), narrow(value, As<Half>{}));
  }
  template <class Half> static NORMKIT_INLINE void store(Half* to, __m512 value, int count) {
    _mm256_mask_storeu_epi16(to, mask(count), narrow(value, As<Half>{}));
  }

  static NORMKIT_INLINE void stream(float* to, __m512 value) { _mm512_stream_ps(to, value); }
  template <class Half> static NORMKIT_INLINE void stream(Half* to, __m512 value) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), narrow(value, As<Half>{}));
  }
  static NORMKIT_INLINE void end_streaming() { _mm_sfence(); }

  static NORMKIT_INLINE void store_int8(std::int8_t* to, __m512 value) {
    const __m512 nudge = _mm512_or_ps(_mm512_and_ps(value, sign_bit()), splat(0x1.fffffep-2F));
    _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to),
                     _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(value + nudge)));
  }
  static NORMKIT_INLINE __m512 sign_bit() {
    return _mm512_castsi512_ps(_mm512_set1_epi32(~magnitude_mask<float>));
  }

  static NORMKIT_INLINE __m512 first(__m512 value, int count) {
    return _mm512_maskz_mov_ps(mask(count), value);
  }
  static NORMKIT_INLINE __m512 evens(__m512 a, __m512 b, int) {
    return _mm512_permutex2var_ps(
        a, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30), b);
  }
  static NORMKIT_INLINE __m512 odds(__m512 a, __m512 b, int) {
    return _mm512_permutex2var_ps(
        a, _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31), b);
  }
  static NORMKIT_INLINE unsigned greater_bits(__m512i a, __m512i b) {
    return _mm512_cmpgt_epi32_mask(a, b);
  }
};

template <> struct Memory<double> {
  static constexpr bool has_masks = true;

  static NORMKIT_INLINE __mmask8 mask(int count) {
    return static_cast<__mmask8>((1U << count) - 1);
  }

  static NORMKIT_INLINE __m512d load(const double* from, Whole) { return _mm512_loadu_pd(from); }
  static NORMKIT_INLINE __m512d load(const double* from, int count) {
    return _mm512_maskz_loadu_pd(mask(count), from);
  }
  static NORMKIT_INLINE __m512d load(const float* from, Whole) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
  }
  static NORMKIT_INLINE void store(double* to, __m512d value, Whole) {
    _mm512_storeu_pd(to, value);
  }
  static NORMKIT_INLINE void store(double* to, __m512d value, int count) {
    _mm512_mask_storeu_pd(to, mask(count), value);
  }
  static NORMKIT_INLINE void store(float* to, __m512d value, Whole) {
    _mm256_storeu_ps(to, _mm512_cvtpd_ps(value));
  }
  static NORMKIT_INLINE void stream(double* to, __m512d value) { _mm512_stream_pd(to, value); }

  static NORMKIT_INLINE __m512d first(__m512d value, int count) {
    return _mm512_maskz_mov_pd(mask(count), value);
  }
  static NORMKIT_INLINE __m512d evens(__m512d a, __m512d b, int) {
    return _mm512_permutex2var_pd(a, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), b);
  }
  static NORMKIT_INLINE __m512d odds(__m512d a, __m512d b, int) {
    return _mm512_permutex2var_pd(a, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), b);
  }
  static NORMKIT_INLINE unsigned greater_bits(__m512i a, __m512i b) {
    return _mm512_cmpgt_epi64_mask(a, b);
  }
};

#include "normkit/detail/simd/x86_math.inc"

NORMKIT_END_TARGET
}  // namespace avx512
}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
#endif
