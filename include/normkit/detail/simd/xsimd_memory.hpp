// The native backend's loads, stores, conversions and shuffles. xsimd has no 16-bit floats and no
// masked loads: AVX2 and AVX-512 builds borrow them from those backends, and the rest are made
// here.
#pragma once

#include "normkit/detail/simd/avx2.hpp"
#include "normkit/detail/simd/avx512.hpp"
#include "normkit/detail/simd/xsimd_halves.hpp"

#if NORMKIT_XSIMD
namespace normkit::detail {
inline namespace NORMKIT_BUILD {
namespace native {

#if NORMKIT_NATIVE_BITS == 512
using avx512::Memory;
#elif NORMKIT_NATIVE_BITS == 256
using avx2::Memory;
#else

template <class Real> struct Memory {
  using Vector = Batch<Real>;
  static constexpr int lanes = Vector::size;
  static constexpr bool has_masks = false;

  template <class Half> static NORMKIT_INLINE Vector round(Vector value, As<Half> type) {
    return widen(narrow(value, type), type);
  }

  template <class T> static NORMKIT_INLINE Vector load(const T* from, Whole) {
    if constexpr (sizeof(T) == 2) {
      return widen(load_halves(from), As<T>{});
    } else {
      return Vector::load_unaligned(from);
    }
  }
  template <class T> static NORMKIT_INLINE void store(T* to, Vector value, Whole) {
    if constexpr (sizeof(T) == 2) {
      store_halves(to, narrow(value, As<T>{}));
    } else {
      value.store_unaligned(to);
    }
  }

  // Arm cores detect a stream of stores by themselves.
  template <class T> static NORMKIT_INLINE void stream(T* to, Vector value) {
    store(to, value, Whole{});
  }
  static NORMKIT_INLINE void end_streaming() {}

  static NORMKIT_INLINE void store_int8(std::int8_t* to, Vector value) {
#if NORMKIT_NEON
    const int16x4_t words = vmovn_s32(vcvtaq_s32_f32(value));
    const int8x8_t bytes = vmovn_s16(vcombine_s16(words, words));
    std::memcpy(to, &bytes, lanes);
#else
    const Words sign = with_bits<Words>(value) & Words(~magnitude_mask<float>);
    const auto nudge = with_bits<Vector>(sign | with_bits<Words>(Vector(0x1.fffffep-2F)));
    xsimd::to_int(value + nudge).store_unaligned(to);
#endif
  }

  static NORMKIT_INLINE Vector first(Vector value, int count) {
    static constexpr Real position[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const auto kept = Vector::load_unaligned(position) < Vector(static_cast<Real>(count));
    return xsimd::select(kept, value, Vector(Real{0}));
  }

  static NORMKIT_INLINE Vector evens(Vector a, Vector b, int) { return every_other<0>(a, b); }
  static NORMKIT_INLINE Vector odds(Vector a, Vector b, int) { return every_other<1>(a, b); }
  template <int Start> static NORMKIT_INLINE Vector every_other(Vector a, Vector b) {
#if NORMKIT_NEON
    if constexpr (lanes == 4) return Start == 0 ? vuzp1q_f32(a, b) : vuzp2q_f32(a, b);
    if constexpr (lanes == 2) return Start == 0 ? vuzp1q_f64(a, b) : vuzp2q_f64(a, b);
#elif !defined(__AVX__)
    if constexpr (lanes == 4) return _mm_shuffle_ps(a.data, b.data, Start == 0 ? 0x88 : 0xdd);
    if constexpr (lanes == 2) return _mm_shuffle_pd(a.data, b.data, Start == 0 ? 0 : 3);
#else
    Real both[2 * Vector::size];
    a.store_unaligned(both);
    b.store_unaligned(both + lanes);
    for (int lane = 0; lane < lanes; ++lane) both[lane] = both[2 * lane + Start];
    return Vector::load_unaligned(both);
#endif
  }
};

#endif

}  // namespace native
}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
#endif
