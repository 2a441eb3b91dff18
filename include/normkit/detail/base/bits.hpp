// Floating-point values as integers. Tests on bits keep working under -ffast-math.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "normkit/detail/base/compiler.hpp"

namespace normkit::detail {

template <class To, class From> NORMKIT_NO_SYMBOL To with_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

// The parentheses around min and max are for the macros of <windows.h>.
template <class Real> using BitsOf =
    std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;

template <class Real>
inline constexpr BitsOf<Real> magnitude_mask = (std::numeric_limits<BitsOf<Real>>::max)();
template <class Real> inline constexpr int mantissa_bits = std::numeric_limits<Real>::digits - 1;
template <class Real> inline constexpr Real smallest_normal = (std::numeric_limits<Real>::min)();
template <class Real> inline constexpr Real largest = (std::numeric_limits<Real>::max)();

inline namespace NORMKIT_BUILD {

// For a size that it knows, g++ would use a string instruction, which is slow to start.
template <class T> NORMKIT_INLINE void clear(T& object, std::size_t bytes = sizeof(T)) {
  std::memset(static_cast<void*>(&object), 0, opaque(bytes));
}

template <class Real> BitsOf<Real> magnitude_bits(Real value) {
  return with_bits<BitsOf<Real>>(pinned(value)) & magnitude_mask<Real>;
}

// |a| > |b|, where a NaN lies beyond every number.
template <class Real> bool beyond(Real a, Real b) { return magnitude_bits(a) > magnitude_bits(b); }

template <class Real> bool is_finite(Real value) { return !beyond(value, largest<Real>); }

template <class Real> bool is_nan(Real value) {
  return magnitude_bits(value) - 1 > magnitude_bits(largest<Real>);
}

template <class Real> Real not_a_number() {
  constexpr BitsOf<Real> payload = (BitsOf<Real>{1} << (mantissa_bits<Real> - 1)) - 1;
  return pinned(with_bits<Real>(magnitude_mask<Real> & ~payload));
}

template <class Real> constexpr double as_double(Real value) { return static_cast<double>(value); }

// A true division, never a multiplication by a reciprocal.
inline double quotient(double a, double b) {
  NORMKIT_PIN_BOTH(a, b);
  return pinned(a / b);
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
