// Moves lines between their own rows, `plain`, and memory in which they lie side by side, `woven`.
#ifndef NORMKIT_STRIDED_TRANSPOSE
#define NORMKIT_STRIDED_TRANSPOSE
#include "normkit/detail/simd/block.hpp"
#include "normkit/detail/strided/grid.hpp"

NORMKIT_BEGIN_DETAIL
// Shuffles are cheap within a section of a register that has this many bytes.
inline constexpr Index section_bytes = 16;

NORMKIT_HOT float* floats_at(void* bytes) { return static_cast<float*>(bytes); }

#if NORMKIT_GNU
// A register of words. nvcc loses a vector size that is dependent.
template <Index Bytes, Index Sections> struct WordsOf;
template <> struct WordsOf<2, 1> { using Type = std::uint16_t __attribute__((vector_size(16))); };
template <> struct WordsOf<4, 1> { using Type = std::uint32_t __attribute__((vector_size(16))); };
template <> struct WordsOf<8, 1> { using Type = std::uint64_t __attribute__((vector_size(16))); };
template <> struct WordsOf<4, 2> { using Type = std::uint32_t __attribute__((vector_size(32))); };
template <Index Bytes, Index Sections = 1> using WordRegister =
    typename WordsOf<Bytes, Sections>::Type;

// A pattern of four lanes.
template <int... Order> struct Picked {
  static constexpr int lane(int place, int) {
    constexpr int order[] = {Order...};
    return order[place];
  }
};
#endif
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/transpose.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// With AVX2, one register holds a piece of a line of floats.
template <class Word>
inline constexpr Index sections_of = NORMKIT_TARGET > 128 && NORMKIT_GNU && sizeof(Word) == 4 ? 2
                                                                                              : 1;
template <class Word> inline constexpr Index words_in_register =
    sections_of<Word>* section_bytes / Index{sizeof(Word)};

#if NORMKIT_GNU
template <class Word> struct Shuffler {
  using V = WordRegister<sizeof(Word), sections_of<Word>>;
  static constexpr int lanes = section_bytes / sizeof(Word);  // of a section

  static NORMKIT_HOT V load(const char* from) {
    V words;
    std::memcpy(&words, from, sizeof words);
    return words;
  }
  static NORMKIT_HOT void store(char* to, V words) { std::memcpy(to, &words, sizeof words); }

  // The sections lie `apart`, each in as many pieces as there are K, which lie `step` apart.
  template <int... K> static NORMKIT_HOT V gather(const char* from, [[maybe_unused]] Index apart,
                                                  Index step, std::integer_sequence<int, K...>) {
    const auto low = gather_section<K...>(from, step);
#if NORMKIT_TARGET > 128
    if constexpr (sections_of<Word> == 2)
      return V(_mm256_set_m128i(__m128i(gather_section<K...>(from + apart, step)), __m128i(low)));
#endif
    if constexpr (sections_of<Word> == 1) return low;
  }
  template <int... K> static NORMKIT_HOT void scatter(char* to, [[maybe_unused]] Index apart,
                                                      Index step, V words,
                                                      std::integer_sequence<int, K...>) {
#if NORMKIT_TARGET > 128
    if constexpr (sections_of<Word> == 2) {
      scatter_section<K...>(to, step, Section(_mm256_castsi256_si128(__m256i(words))));
      scatter_section<K...>(to + apart, step, Section(_mm256_extracti128_si256(__m256i(words), 1)));
    }
#endif
    if constexpr (sections_of<Word> == 1) scatter_section<K...>(to, step, words);
  }

  // Applies the pattern to each section.
  template <class Pattern> static NORMKIT_HOT V shuffled(V a, V b) {
    return shuffled<Pattern>(a, b, std::make_integer_sequence<int, words_in_register<Word>>{});
  }
  // Shuffles some registers like a pack of cards, or with Back undoes that.
  template <bool Back, std::size_t Count> static NORMKIT_HOT void riffle(V (&words)[Count]) {
    V after[Count];
    NORMKIT_UNROLL
    for (std::size_t k = 0; k < Count / 2; ++k) {
      if constexpr (Back) {
        after[k] = shuffled<EverySecond<0>>(words[2 * k], words[2 * k + 1]);
        after[k + Count / 2] = shuffled<EverySecond<1>>(words[2 * k], words[2 * k + 1]);
      } else {
        after[2 * k] = shuffled<Interleaved<0>>(words[k], words[k + Count / 2]);
        after[2 * k + 1] = shuffled<Interleaved<1>>(words[k], words[k + Count / 2]);
      }
    }
    NORMKIT_UNROLL
    for (std::size_t k = 0; k < Count; ++k) words[k] = after[k];
  }

 private:
  using Section = WordRegister<sizeof(Word)>;

  template <int... K> static NORMKIT_HOT Section gather_section(const char* from, Index step) {
    if constexpr (sizeof...(K) == 1) {
      return value_at<Section>(from);
    } else {
      using Pieces = WordRegister<section_bytes / sizeof...(K)>;
      return Section(Pieces{value_at<Bare<decltype(Pieces{}[0])>>(from + K * step)...});
    }
  }
  template <int... K> static NORMKIT_HOT void scatter_section(char* to, Index step, Section words) {
    if constexpr (sizeof...(K) == 1) {
      set_at(to, words);
    } else {
      (set_at(to + K * step, WordRegister<section_bytes / sizeof...(K)>(words)[K]), ...);
    }
  }
  template <class Pattern, int... K>
  static NORMKIT_HOT V shuffled(V a, V b, std::integer_sequence<int, K...>) {
    constexpr int all = sizeof...(K);
    constexpr std::uint8_t order[] = {K - K % lanes + Pattern::lane(K % lanes, lanes) % lanes +
                                      Pattern::lane(K % lanes, lanes) / lanes * all...};
#if NORMKIT_TARGET > 128
    // As integers, g++ would take three instructions for each.
    if constexpr (sizeof(Word) == 4)
      return V(NORMKIT_SHUFFLE(V, __m256(a), __m256(b), order[K]...));
#endif
    return NORMKIT_SHUFFLE(V, a, b, order[K]...);
  }
};
#endif

// One register of each line.
template <class Word, bool Weaves, int Lines, bool HasGaps = true>
NORMKIT_HOT void transpose_registers(char* woven, Index step, char* plain, Index pitch) {
  constexpr Index bytes = sizeof(Word);
#if NORMKIT_GNU
  using S = Shuffler<Word>;
  constexpr int in_section = S::lanes / Lines;
  constexpr std::make_integer_sequence<int, HasGaps ? in_section : 1> pieces;
  typename S::V words[std::size_t{Lines}];
  NORMKIT_UNROLL
  for (int k = 0; k < Lines; ++k) {
    if constexpr (Weaves) words[k] = S::load(plain + k * pitch);
    if constexpr (!Weaves)
      words[k] = S::gather(woven + k * step * in_section, S::lanes * step, step, pieces);
  }
  // SSE2 can undo a riffle of 32-bit words. For others, it goes on until they are back in order.
  constexpr bool back = !Weaves && bytes == 4;
  NORMKIT_UNROLL
  for (int done = 1; done < (Weaves || back ? Lines : S::lanes); done *= 2)
    S::template riffle<back>(words);
  NORMKIT_UNROLL
  for (int k = 0; k < Lines; ++k) {
    if constexpr (Weaves)
      S::scatter(woven + k * step * in_section, S::lanes * step, step, words[k], pieces);
    if constexpr (!Weaves) S::store(plain + k * pitch, words[k]);
  }
#else
  for (Index k = 0; k < Lines * words_in_register<Word>; ++k) {
    char* const there = woven + k / Lines * step + k % Lines * bytes;
    char* const here = plain + k % Lines * pitch + k / Lines * bytes;
    set_at(Weaves ? there : here, value_at<Word>(Weaves ? here : there));
  }
#endif
}

// The same for two lines without gaps, such as stereo. Those of floats are the halves of a split
// block, whose whole loads come a quarter sooner from L2 (Zen 5).
template <class Word, bool Weaves>
NORMKIT_HOT void transpose_pairs(char* woven, char* plain, Index pitch) {
  if constexpr (sizeof(Word) == sizeof(float)) {
    using B = Block<float>;
    float *const both = floats_at(woven), *const first = floats_at(plain),
                 *const second = floats_at(plain + pitch);
    if constexpr (Weaves) {
      B{B::V::load(first), B::V::load(second)}.in_order<true>().store(both);
    } else {
      B lines = B::load(both).in_registers().split();
      lines.low.store(first), lines.high.store(second);
    }
  } else {
    transpose_registers<Word, Weaves, 2, false>(woven, 2 * sizeof(Word), plain, pitch);
  }
}

// The same for three lines of 32-bit words without gaps, such as the channels of RGB. Each shuffle
// is one instruction of SSE2.
#if NORMKIT_GNU
template <bool Weaves> NORMKIT_HOT void transpose_triples(char* woven, char* plain, Index pitch) {
  using S = Shuffler<std::uint32_t>;
  constexpr std::integer_sequence<int, 0> whole;
  constexpr Index next = section_bytes, apart = 3 * next;
  if constexpr (Weaves) {
    const S::V a = S::load(plain), b = S::load(plain + pitch), c = S::load(plain + 2 * pitch);
    const S::V ab = S::shuffled<Picked<0, 2, 4, 6>>(a, b),
               bc = S::shuffled<Picked<1, 3, 5, 7>>(b, c),
               ca = S::shuffled<Picked<0, 2, 5, 7>>(c, a);
    S::scatter(woven, apart, 0, S::shuffled<Picked<0, 2, 4, 6>>(ab, ca), whole);
    S::scatter(woven + next, apart, 0, S::shuffled<Picked<0, 2, 5, 7>>(bc, ab), whole);
    S::scatter(woven + 2 * next, apart, 0, S::shuffled<Picked<1, 3, 5, 7>>(ca, bc), whole);
  } else {
    const S::V a = S::gather(woven, apart, 0, whole), b = S::gather(woven + next, apart, 0, whole),
               c = S::gather(woven + 2 * next, apart, 0, whole);
    const S::V ab = S::shuffled<Picked<1, 2, 4, 5>>(a, b),
               bc = S::shuffled<Picked<2, 3, 5, 6>>(b, c);
    S::store(plain, S::shuffled<Picked<0, 3, 4, 6>>(a, bc));
    S::store(plain + pitch, S::shuffled<Picked<0, 2, 5, 7>>(ab, bc));
    S::store(plain + 2 * pitch, S::shuffled<Picked<1, 3, 4, 7>>(ab, c));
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
      for (Index k = 0; k < piece; k += words_in_register<Word>)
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
  constexpr Index bytes = sizeof(Word), lanes = words_in_register<Word>;
  Index next = 0;
  if constexpr (bytes <= 4) {
    if (lines >= 4) return transpose_pieces<Word, Weaves, 4>(woven, plain, lines, 0, count);
    constexpr Index step = bytes == 4 ? Vector<float>::lanes : lanes;
    for (; lines == 2 && woven.step == 2 * bytes && next + step <= count; next += step)
      transpose_pairs<Word, Weaves>(woven.data + next * 2 * bytes, plain.data + next * bytes,
                                    plain.pitch);
  }
#if NORMKIT_GNU
  for (; bytes == 4 && lines == 3 && woven.step == 3 * bytes && next + lanes <= count;
       next += lanes)
    transpose_triples<Weaves>(woven.data + next * 3 * bytes, plain.data + next * bytes,
                              plain.pitch);
#endif
  transpose_pieces<Word, Weaves, 2>(woven, plain, lines, next, count);
}

// The words of a call that computes in Real.
template <bool Weaves, class Real>
void transpose_words(const Grid& woven, const Grid& plain, Index lines, Index count) {
  if constexpr (sizeof(Real) == 4) {
    if (plain.step == 4) return transpose<std::uint32_t, Weaves>(woven, plain, lines, count);
  }
  using Word = OtherWord<Real>;
#if NORMKIT_PORTABLE && NORMKIT_TARGET > 128
  portable::transpose<Word, Weaves>(woven, plain, lines, count);  // whose registers are as wide
#else
  transpose<Word, Weaves>(woven, plain, lines, count);
#endif
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
