// The portable backend's loads, stores and conversions. xsimd has no 16-bit floats.
#pragma once

#include "normkit/detail/simd/xsimd_math.hpp"

#if NORMKIT_XSIMD
NORMKIT_BEGIN_128
using Floats = Batch<float>;
using Words = Batch<std::int32_t>;

// The upper half of each lane is the rounded value. Arithmetic gives only quiet NaNs, which survive
// truncation.
NORMKIT_HOT Words round_upper_half(Floats value) {
  const auto bits = with_bits<Words>(value);
  const Words rounded = bits + (((bits >> 16) & Words(1)) + Words(0x7fff));
  return xsimd::select(Words(0x7f800000) < Math<float>::magnitude(value), bits, rounded);
}

#if NORMKIT_NEON
using Halves = uint16x4_t;

NORMKIT_HOT Halves load_halves(const void* from) {
  Halves halves;
  std::memcpy(&halves, from, sizeof halves);
  return halves;
}
NORMKIT_HOT void store_halves(void* to, Halves halves) { std::memcpy(to, &halves, sizeof halves); }
NORMKIT_HOT Floats widen(Halves halves, As<float16>) {
  return vcvt_f32_f16(vreinterpret_f16_u16(halves));
}
NORMKIT_HOT Floats widen(Halves halves, As<bfloat16>) {
  return vreinterpretq_f32_u32(vshll_n_u16(halves, 16));
}
NORMKIT_HOT Halves narrow(Floats value, As<float16>) {
  return vreinterpret_u16_f16(vcvt_f16_f32(value));
}
NORMKIT_HOT Halves narrow(Floats value, As<bfloat16>) {
  return vshrn_n_u32(vreinterpretq_u32_s32(round_upper_half(value)), 16);
}
#else
// One 16-bit value in the upper half of each lane.
using Halves = Words;

#ifdef __AVX__
NORMKIT_HOT Halves load_halves(const void* from) {
  std::int16_t halves[Words::size];
  std::memcpy(halves, from, sizeof halves);
  return Words::load_unaligned(halves) << 16;
}
NORMKIT_HOT void store_halves(void* to, Halves value) {
  std::int16_t halves[Words::size];
  (value >> 16).store_unaligned(halves);
  std::memcpy(to, halves, sizeof halves);
}
#else
NORMKIT_HOT Halves load_halves(const void* from) {
  return _mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadu_si64(from));
}
NORMKIT_HOT void store_halves(void* to, Halves value) {
  const __m128i packed = _mm_packs_epi32(value >> 16, _mm_setzero_si128());
  std::memcpy(to, &packed, 8);
}
#endif

NORMKIT_HOT Floats widen(Halves halves, As<bfloat16>) { return with_bits<Floats>(halves); }
NORMKIT_HOT Halves narrow(Floats value, As<bfloat16>) {
  return round_upper_half(value) & Words(-0x10000);
}

// These two are float16's scalar conversions, with selections in place of branches.
NORMKIT_HOT Floats widen(Halves halves, As<float16>) {
  const Words magnitude = (halves & Words(magnitude_mask<float>)) >> 3;
  const auto subnormal = with_bits<Words>(xsimd::to_float(magnitude) * Floats(0x1p-37F));
  const Words bias =
      xsimd::select(magnitude < Words(0x0f800000), Words(0x38000000), Words(0x70000000));
  const Words wide = xsimd::select(magnitude < Words(0x00800000), subnormal, magnitude + bias);
  return with_bits<Floats>(wide | (halves & Words(~magnitude_mask<float>)));
}
NORMKIT_HOT Halves narrow(Floats value, As<float16>) {
  const Words magnitude = Math<float>::magnitude(value);
  const Words normal = (magnitude - Words(0x37fff001) + ((magnitude >> 13) & Words(1))) >> 13;
  const auto subnormal = with_bits<Words>(with_bits<Floats>(magnitude) + Floats(0.5F));
  const Words special = xsimd::select(Words(0x7f800000) < magnitude, Words(0x7e00), Words(0x7c00));
  const Words finite = xsimd::select(magnitude < Words(0x38800000), subnormal, normal);
  const Words sign = with_bits<Words>(value) & Words(~magnitude_mask<float>);
  return sign | xsimd::select(magnitude < Words(0x47800000), finite, special) << 16;
}
#endif

template <class Real> struct Memory {
  using Register = Batch<Real>;
  static constexpr int lanes = Register::size;

  template <class Half> static NORMKIT_HOT Register round(Register value, As<Half> type) {
    return widen(narrow(value, type), type);
  }

  template <class T> static NORMKIT_HOT Register load(const T* from) {
    if constexpr (sizeof(T) == 2) {
      return widen(load_halves(from), As<T>{});
    } else {
      return Register::load_unaligned(from);
    }
  }
  template <class T> static NORMKIT_HOT void store(T* to, Register value) {
    if constexpr (sizeof(T) == 2) {
      store_halves(to, narrow(value, As<T>{}));
    } else {
      value.store_unaligned(to);
    }
  }

  template <bool> static NORMKIT_HOT void store_int8(std::int8_t* to, Register value) {
#if NORMKIT_NEON
    const int16x4_t words = vmovn_s32(vcvtaq_s32_f32(value));
    const int8x8_t bytes = vmovn_s16(vcombine_s16(words, words));
    std::memcpy(to, &bytes, lanes);
#else
    const Words sign = with_bits<Words>(value) & Words(~magnitude_mask<float>);
    const auto nudge = with_bits<Register>(sign | with_bits<Words>(Register(0x1.fffffep-2F)));
    xsimd::to_int(value + nudge).store_unaligned(to);
#endif
  }

  static NORMKIT_HOT Register first(Register value, int count) {
    static constexpr Real position[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const auto kept = Register::load_unaligned(position) < Register(static_cast<Real>(count));
    return xsimd::select(kept, value, Register(Real{0}));
  }
};
NORMKIT_END_128
#endif
