// Copies between strided memory and contiguous lines.
#pragma once

#include "normkit/detail/simd/targets.hpp"
#include "normkit/detail/vocabulary/arguments.hpp"

NORMKIT_BEGIN_DETAIL
// Elements in lines, with both strides in bytes.
struct Grid {
  char* data;
  Index pitch, step;
};

template <class T> NORMKIT_HOT T value_at(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}
template <class T> NORMKIT_HOT void set_at(char* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// Four share each step of the pointers, which would otherwise bound the loop.
template <class Word> NORMKIT_INLINE void copy_words(const char* from, Index from_step, char* to,
                                                     Index to_step, Index count) {
  Index source = 0, target = 0;
  for (; sizeof(Word) > 1 && count >= 4; count -= 4) {
    const char* const in = from + source;
    char* const out = to + target;
    Word words[4];
    NORMKIT_UNROLL
    for (Index k = 0; k < 4; ++k) words[k] = value_at<Word>(in + k * from_step);
    NORMKIT_UNROLL
    for (Index k = 0; k < 4; ++k) set_at(out + k * to_step, words[k]);
    source = opaque(source + 4 * from_step), target = opaque(target + 4 * to_step);
  }
  for (; count > 0; --count, source += from_step, target += to_step)
    set_at(to + target, value_at<Word>(from + source));
}

// The pieces have fixed sizes, so that each is one load or store.
template <class Word> NORMKIT_INLINE void copy_grid(Grid from, Grid to, Index lines, Index count) {
  constexpr Index bytes = sizeof(Word), piece = 16 / bytes;
  const bool is_dense = to.step == bytes && count >= piece;
  if (bytes > 1 && is_dense && from.step == 0) {
    for (; lines > 0; --lines, from.data += from.pitch, to.data += to.pitch) {
      const auto value = value_at<Word>(from.data);
      Word repeated[piece];
      for (Word& word : repeated) word = value;
      for (Index i = 0; i < count - piece; i += piece)
        std::memcpy(to.data + i * bytes, repeated, 16);
      std::memcpy(to.data + (count - piece) * bytes, repeated, 16);
    }
    return;
  }
  for (; lines > 0; --lines, from.data += from.pitch, to.data += to.pitch) {
    if (is_dense && from.step == bytes) {
      std::memcpy(to.data, from.data, static_cast<std::size_t>(count * bytes));
    } else if (bytes > 1 && is_dense) {  // with a known step, four words take one store
      copy_words<Word>(from.data, from.step, to.data, bytes, count);
    } else {
      copy_words<Word>(from.data, from.step, to.data, to.step, count);
    }
  }
}

// What a call that computes in Real has beside floats and bytes.
template <class Real> using OtherWord =
    std::conditional_t<sizeof(Real) == 4, std::uint16_t, std::uint64_t>;

template <class Real> NORMKIT_NOINLINE void copy_elements(const Grid& from, const Grid& to,
                                                          Index lines, Index count, Index bytes) {
  if (bytes == 4) return copy_grid<std::uint32_t>(from, to, lines, count);
  if (bytes == 1) return copy_grid<std::uint8_t>(from, to, lines, count);
  copy_grid<OtherWord<Real>>(from, to, lines, count);
}
NORMKIT_END_DETAIL
