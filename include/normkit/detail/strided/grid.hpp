// Copies between strided memory and contiguous lines.
#pragma once

#include "normkit/detail/simd/targets.hpp"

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

#if NORMKIT_GNU
// One register as four words or two pairs of them. nvcc loses a vector size that is dependent.
template <class Word> struct Packed {
  using Pair = std::uint64_t;
  using Two = std::uint64_t __attribute__((vector_size(16)));
  using Four = std::uint32_t __attribute__((vector_size(16)));
};
template <> struct Packed<std::uint16_t> {
  using Pair = std::uint32_t;
  using Two = std::uint32_t __attribute__((vector_size(8)));
  using Four = std::uint16_t __attribute__((vector_size(8)));
};
#endif

// Moves four elements of two lines to or from `woven`, where the lines lie side by side.
template <class Word, bool Weaves>
NORMKIT_HOT void transpose_four(char* woven, Index step, char* plain, Index pitch) {
  if constexpr (!NORMKIT_GNU || sizeof(Word) > 4) {
    NORMKIT_UNROLL
    for (Index k = 0; k < 8; ++k) {
      char* const there = woven + k / 2 * step + k % 2 * Index{sizeof(Word)};
      char* const here = plain + k % 2 * pitch + k / 2 * Index{sizeof(Word)};
      set_at(Weaves ? there : here, value_at<Word>(Weaves ? here : there));
    }
  } else {
#if NORMKIT_GNU
    using Pair = typename Packed<Word>::Pair;
    using Two = typename Packed<Word>::Two;
    using Four = typename Packed<Word>::Four;
    if constexpr (Weaves) {
      const auto a = value_at<Four>(plain), b = value_at<Four>(plain + pitch);
      const auto low = Two(NORMKIT_SHUFFLE(Four, a, b, 0, 4, 1, 5)),
                 high = Two(NORMKIT_SHUFFLE(Four, a, b, 2, 6, 3, 7));
      set_at(woven, low[0]), set_at(woven + step, low[1]);
      set_at(woven + 2 * step, high[0]), set_at(woven + 3 * step, high[1]);
    } else {
      const auto low = Four(Two{value_at<Pair>(woven), value_at<Pair>(woven + step)});
      const auto high =
          Four(Two{value_at<Pair>(woven + 2 * step), value_at<Pair>(woven + 3 * step)});
      set_at(plain, NORMKIT_SHUFFLE(Four, low, high, 0, 2, 4, 6));
      set_at(plain + pitch, NORMKIT_SHUFFLE(Four, low, high, 1, 3, 5, 7));
    }
#endif
  }
}

// The same for three lines of 32-bit words without gaps, such as the channels of RGB. Each shuffle
// is one instruction of SSE2.
#if NORMKIT_GNU
template <bool Weaves> NORMKIT_HOT void transpose_triples(char* woven, char* plain, Index pitch) {
  using Four = Packed<std::uint32_t>::Four;
  const char* const from = Weaves ? plain : woven;
  char* const to = Weaves ? woven : plain;
  const Index from_pitch = Weaves ? pitch : 16, to_pitch = Weaves ? 16 : pitch;
  const auto a = value_at<Four>(from), b = value_at<Four>(from + from_pitch),
             c = value_at<Four>(from + 2 * from_pitch);
  if constexpr (Weaves) {
    const Four ab = NORMKIT_SHUFFLE(Four, a, b, 0, 2, 4, 6),
               bc = NORMKIT_SHUFFLE(Four, b, c, 1, 3, 5, 7),
               ca = NORMKIT_SHUFFLE(Four, c, a, 0, 2, 5, 7);
    set_at(to, NORMKIT_SHUFFLE(Four, ab, ca, 0, 2, 4, 6));
    set_at(to + to_pitch, NORMKIT_SHUFFLE(Four, bc, ab, 0, 2, 5, 7));
    set_at(to + 2 * to_pitch, NORMKIT_SHUFFLE(Four, ca, bc, 1, 3, 5, 7));
  } else {
    const Four ab = NORMKIT_SHUFFLE(Four, a, b, 1, 2, 4, 5),
               bc = NORMKIT_SHUFFLE(Four, b, c, 2, 3, 5, 6);
    set_at(to, NORMKIT_SHUFFLE(Four, a, bc, 0, 3, 4, 6));
    set_at(to + to_pitch, NORMKIT_SHUFFLE(Four, ab, bc, 0, 2, 5, 7));
    set_at(to + 2 * to_pitch, NORMKIT_SHUFFLE(Four, ab, c, 1, 3, 4, 7));
  }
}
#endif

// For at least two lines of one piece. The last of each may overlap those before.
template <class Word, bool Weaves>
NORMKIT_NOINLINE void transpose(Grid woven, Grid plain, Index lines, Index count) {
  constexpr Index bytes = sizeof(Word), piece = tuning::transposed_elements;
  Index next = 0;
  // Pairs without gaps take whole loads and stores.
  for (; lines == 2 && woven.step == 2 * bytes && next + 4 <= count; next += 4)
    transpose_four<Word, Weaves>(woven.data + next * 2 * bytes, 2 * bytes,
                                 plain.data + next * bytes, plain.pitch);
#if NORMKIT_GNU
  for (; bytes == 4 && lines == 3 && woven.step == 3 * bytes && next + 4 <= count; next += 4)
    transpose_triples<Weaves>(woven.data + next * 3 * bytes, plain.data + next * bytes,
                              plain.pitch);
#endif
  for (; next < count; next += piece) {
    const Index i = lesser(next, count - piece);
    for (Index next_line = 0; next_line < lines; next_line += 2) {
      const Index line = lesser(next_line, lines - 2);
      char* const there = woven.data + line * bytes + i * woven.step;
      char* const here = plain.data + line * plain.pitch + i * bytes;
      NORMKIT_UNROLL
      for (Index k = 0; k < piece; k += 4)
        transpose_four<Word, Weaves>(opaque(there + k * woven.step), woven.step, here + k * bytes,
                                     plain.pitch);
    }
  }
}

// The pieces have fixed sizes, so that each is one load or store.
template <class Word> NORMKIT_INLINE void copy_grid(Grid from, Grid to, Index lines, Index count) {
  constexpr Index bytes = sizeof(Word), piece = 16 / bytes;
  if constexpr (bytes > 1) {
    if (lines >= 2 && count >= tuning::transposed_elements && from.step != 0) {
      if (from.pitch == bytes && to.step == bytes)
        return transpose<Word, false>(from, to, lines, count);
      if (to.pitch == bytes && from.step == bytes)
        return transpose<Word, true>(to, from, lines, count);
    }
  }
  const bool is_dense = to.step == bytes && count >= piece;
  if (is_dense && from.step == 0) {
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
    } else {
      NORMKIT_UNROLL_4
      for (Index i = 0; i < count; ++i)
        std::memcpy(to.data + i * to.step, from.data + i * from.step, bytes);
    }
  }
}

NORMKIT_NOINLINE inline void copy_grid(const Grid& from, const Grid& to, Index lines, Index count,
                                       Index bytes) {
  if (bytes == 4) return copy_grid<std::uint32_t>(from, to, lines, count);
  if (bytes == 2) return copy_grid<std::uint16_t>(from, to, lines, count);
  if (bytes == 8) return copy_grid<std::uint64_t>(from, to, lines, count);
  copy_grid<std::uint8_t>(from, to, lines, count);
}
NORMKIT_END_DETAIL
