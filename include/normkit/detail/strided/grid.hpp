// Copies between strided memory and contiguous lines.
#pragma once

#include "normkit/detail/simd/block.hpp"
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

#if NORMKIT_GNU
// One register of words. nvcc loses a vector size that is dependent.
template <Index Bytes> struct WordsOf;
template <> struct WordsOf<2> { using Type = std::uint16_t __attribute__((vector_size(16))); };
template <> struct WordsOf<4> { using Type = std::uint32_t __attribute__((vector_size(16))); };
template <> struct WordsOf<8> { using Type = std::uint64_t __attribute__((vector_size(16))); };
template <Index Bytes> using Words = typename WordsOf<Bytes>::Type;

// A register in pieces that lie `step` apart.
template <Index Bytes, int... K>
NORMKIT_HOT Words<Bytes> gather(const char* from, Index step, std::integer_sequence<int, K...>) {
  return Words<Bytes>{value_at<Bare<decltype(Words<Bytes>{}[0])>>(from + K * step)...};
}
template <class V, int... K>
NORMKIT_HOT void scatter(char* to, Index step, V pieces, std::integer_sequence<int, K...>) {
  (set_at(to + K * step, pieces[K]), ...);
}

// Shuffles the words of some registers like a pack of cards, or with Back undoes that.
template <bool Back, class V, std::size_t Count, int... K>
NORMKIT_HOT void riffle(V (&words)[Count], std::integer_sequence<int, K...>) {
  constexpr int lanes = sizeof...(K);
  using Low = std::conditional_t<Back, EverySecond<0>, Interleaved<0>>;
  using High = std::conditional_t<Back, EverySecond<1>, Interleaved<1>>;
  constexpr std::uint8_t low[] = {Low::lane(K, lanes)...}, high[] = {High::lane(K, lanes)...};
  V after[Count];
  NORMKIT_UNROLL
  for (std::size_t k = 0; k < Count / 2; ++k) {
    const V a = words[Back ? 2 * k : k], b = words[Back ? 2 * k + 1 : k + Count / 2];
    after[Back ? k : 2 * k] = NORMKIT_SHUFFLE(V, a, b, low[K]...);
    after[Back ? k + Count / 2 : 2 * k + 1] = NORMKIT_SHUFFLE(V, a, b, high[K]...);
  }
  NORMKIT_UNROLL
  for (std::size_t k = 0; k < Count; ++k) words[k] = after[k];
}
#endif

// Moves a register of each of some lines to or from `woven`, where the lines lie side by side.
template <class Word, bool Weaves, int Lines, bool HasGaps = true>
NORMKIT_HOT void transpose_registers(char* woven, Index step, char* plain, Index pitch) {
  constexpr Index bytes = sizeof(Word);
  constexpr int lanes = 16 / bytes;
#if NORMKIT_GNU
  using V = Words<bytes>;
  constexpr int in_register = lanes / Lines;
  constexpr bool is_whole = in_register == 1 || !HasGaps;
  [[maybe_unused]] constexpr std::make_integer_sequence<int, in_register> pieces;
  V words[std::size_t{Lines}];
  NORMKIT_UNROLL
  for (int k = 0; k < Lines; ++k) {
    const char* const from = Weaves ? plain + k * pitch : woven + k * step * in_register;
    if constexpr (Weaves || is_whole) words[k] = value_at<V>(from);
    if constexpr (!Weaves && !is_whole) words[k] = V(gather<Lines * bytes>(from, step, pieces));
  }
  // SSE2 can undo a riffle of 32-bit words. For others, it goes on until they are back in order.
  constexpr bool back = !Weaves && bytes == 4;
  NORMKIT_UNROLL
  for (int done = 1; done < (Weaves || back ? Lines : lanes); done *= 2)
    riffle<back>(words, std::make_integer_sequence<int, lanes>{});
  NORMKIT_UNROLL
  for (int k = 0; k < Lines; ++k) {
    char* const to = Weaves ? woven + k * step * in_register : plain + k * pitch;
    if constexpr (!Weaves || is_whole) set_at(to, words[k]);
    if constexpr (Weaves && !is_whole) scatter(to, step, Words<Lines * bytes>(words[k]), pieces);
  }
#else
  for (Index k = 0; k < Lines * lanes; ++k) {
    char* const there = woven + k / Lines * step + k % Lines * bytes;
    char* const here = plain + k % Lines * pitch + k / Lines * bytes;
    set_at(Weaves ? there : here, value_at<Word>(Weaves ? here : there));
  }
#endif
}

// The same for three lines of 32-bit words without gaps, such as the channels of RGB. Each shuffle
// is one instruction of SSE2.
#if NORMKIT_GNU
template <bool Weaves> NORMKIT_HOT void transpose_triples(char* woven, char* plain, Index pitch) {
  using Four = Words<4>;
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

// The elements from `next` on. The last piece and the last lines may overlap those before.
template <class Word, bool Weaves, int Lines>
NORMKIT_HOT void transpose_pieces(Grid woven, Grid plain, Index lines, Index next, Index count) {
  constexpr Index bytes = sizeof(Word), piece = tuning::transposed_elements;
  for (; next < count; next += piece) {
    const Index i = lesser(next, count - piece);
    char *there = woven.data + i * woven.step, *here = plain.data + i * bytes;
    for (Index left = lines - Lines;;) {
      NORMKIT_UNROLL
      for (Index k = 0; k < piece; k += 16 / bytes)
        transpose_registers<Word, Weaves, Lines>(opaque(there + k * woven.step), woven.step,
                                                 here + k * bytes, plain.pitch);
      if (left == 0) break;
      const auto ahead = lesser<Index>(left, Lines);
      left -= ahead, there += ahead * bytes, here = opaque(here + ahead * plain.pitch);
    }
  }
}

// For at least two lines of one piece.
template <class Word, bool Weaves>
NORMKIT_NOINLINE void transpose(Grid woven, Grid plain, Index lines, Index count) {
  constexpr Index bytes = sizeof(Word), lanes = 16 / bytes;
  Index next = 0;
  if constexpr (lanes >= 4) {
    if (lines >= 4) return transpose_pieces<Word, Weaves, 4>(woven, plain, lines, 0, count);
    for (; lines == 2 && woven.step == 2 * bytes && next + lanes <= count; next += lanes)
      transpose_registers<Word, Weaves, 2, false>(woven.data + next * 2 * bytes, 2 * bytes,
                                                  plain.data + next * bytes, plain.pitch);
  }
#if NORMKIT_GNU
  for (; bytes == 4 && lines == 3 && woven.step == 3 * bytes && next + 4 <= count; next += 4)
    transpose_triples<Weaves>(woven.data + next * 3 * bytes, plain.data + next * bytes,
                              plain.pitch);
#endif
  transpose_pieces<Word, Weaves, 2>(woven, plain, lines, next, count);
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
