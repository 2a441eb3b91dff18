// The portable backend where there is no SIMD: a register is one scalar.
#pragma once

#include <cmath>

#include "normkit/detail/simd/targets.hpp"

#if NORMKIT_PORTABLE && !NORMKIT_XSIMD
NORMKIT_BEGIN_128
inline constexpr const char* name = "scalar";

template <class Real> struct Math {
  using Register = Real;
  static constexpr int lanes = 1;

  static Real pin(Real a) { return pinned(a); }
  static Real broadcast(Real value) { return pinned(value); }
  static Real add(Real a, Real b) { return pin(a + b); }
  static Real subtract(Real a, Real b) { return pin(a - b); }
  static Real multiply(Real a, Real b) { return pin(a * b); }
  static Real fma(Real a, Real b, Real c) {
#if NORMKIT_FMA
    if constexpr (sizeof(Real) == 4) return pin(std::fmaf(a, b, c));
    return pin(static_cast<Real>(std::fma(as_double(a), as_double(b), as_double(c))));
#else
    return pin(pin(a * b) + c);
#endif
  }
  // In double, which no compiler estimates. Rounding that to float gives float's own result.
  static Real divide(Real a, Real b) {
    return static_cast<Real>(quotient(as_double(a), as_double(b)));
  }
  static Real root(Real a) { return static_cast<Real>(pinned(std::sqrt(pinned(as_double(a))))); }
  static Real smaller(Real a, Real b) { return lesser(a, b); }
  static Real larger(Real a, Real b) { return greater(a, b); }
  static Real absolute(Real a) { return with_bits<Real>(magnitude_bits(a)); }
  template <class Bits> static Real larger_as(Real a, Real b) {
    return with_bits<Real>(greater(with_bits<Bits>(pin(a)), with_bits<Bits>(pin(b))));
  }
  static Real larger_magnitude(Real a, Real b) { return larger_as<std::int32_t>(a, b); }
  static Real larger_negative(Real a, Real b) { return larger_as<std::uint32_t>(a, b); }
  static unsigned beyond(Real a, Real b) { return detail::beyond(a, b) ? 1 : 0; }
  static Real low_bits_as_exponent(Real a) {
    return with_bits<Real>(with_bits<std::make_unsigned_t<BitsOf<Real>>>(a) << mantissa_bits<Real>);
  }
};

template <class Real> struct Memory {
  template <class T> static Real round(Real value, As<T>) { return T(value); }
  template <class T> static Real load(const T* from) {
    return static_cast<Real>(with_bits<T>(*from));
  }
  template <class T> static void store(T* to, Real value) {
    const auto narrow = static_cast<T>(value);
    std::memcpy(to, &narrow, sizeof narrow);
  }
  template <bool ToEven> static void store_int8(std::int8_t* to, float value) {
    if (!is_finite(value)) value = 0;
    *to = static_cast<std::int8_t>(ToEven ? std::nearbyintf(value) : std::roundf(value));
  }
  static Real first(Real value, int count, int start) { return count > start ? value : 0; }
};
NORMKIT_END_128
#endif
