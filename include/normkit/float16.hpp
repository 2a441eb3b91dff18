// The two 16-bit element types. They only store: arithmetic happens in float.
#pragma once

#include <cstdint>

#include "normkit/detail/base/bits.hpp"

namespace normkit {

/// IEEE 754 binary16: 5 exponent bits, 10 mantissa bits.
struct float16 {
  std::uint16_t bits;

  float16() = default;

  /// Rounds to nearest even. Magnitudes from 65520 become infinite, and a NaN stays one.
  NORMKIT_NO_SYMBOL explicit float16(float value) noexcept {
    const auto wide = detail::with_bits<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7fffffffU;
    std::uint32_t narrow = 0;
    if (magnitude >= 0x47800000U) {
      narrow = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude >= 0x38800000U) {
      narrow = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    } else {
      // The last place of 0.5 is a subnormal's step, so this addition does the rounding.
      narrow =
          detail::with_bits<std::uint32_t>(detail::with_bits<float>(magnitude) + 0.5F) & 0x7ffU;
    }
    bits = static_cast<std::uint16_t>(narrow | ((wide >> 16) & 0x8000U));
  }

  /// Exact.
  NORMKIT_NO_SYMBOL operator float() const noexcept {
    const std::uint32_t magnitude = bits & 0x7fffU;
    const std::uint32_t wide =
        magnitude < 0x400U
            ? detail::with_bits<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F)
            : (magnitude << 13) + (magnitude < 0x7c00U ? 0x38000000U : 0x70000000U);
    return detail::with_bits<float>(wide | (bits & 0x8000U) << 16);
  }
};

/// The upper half of a float: 8 exponent bits, 7 mantissa bits.
struct bfloat16 {
  std::uint16_t bits;

  bfloat16() = default;

  /// Rounds to nearest even. A NaN stays one.
  NORMKIT_NO_SYMBOL explicit bfloat16(float value) noexcept {
    const auto wide = detail::with_bits<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    const std::uint32_t rounded = is_nan ? wide | 0x400000U : wide + 0x7fffU + ((wide >> 16) & 1U);
    bits = static_cast<std::uint16_t>(rounded >> 16);
  }

  /// Exact.
  NORMKIT_NO_SYMBOL operator float() const noexcept {
    return detail::with_bits<float>(static_cast<std::uint32_t>(bits) << 16);
  }
};

namespace detail {

template <class T> inline constexpr bool is_half =
    std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;

}  // namespace detail
}  // namespace normkit
