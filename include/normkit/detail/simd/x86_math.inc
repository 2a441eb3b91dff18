// Arithmetic and plain memory access for AVX2 and AVX-512, in intrinsics: xsimd cannot be raised
// above the flags of its translation unit. Included inside a backend's namespace, where NORMKIT_MM
// and NORMKIT_MM_BITS spell its intrinsics. MSVC has no operators or casts on registers.

#if NORMKIT_GNU
#define NORMKIT_VEX 1
#include "normkit/detail/simd/x86_exact.inc"
#endif

// What the two backends spell differently. Functions on `low` and `high` serve a whole block.
template <class Real> struct Native;
template <class Real> inline constexpr int words_in = sizeof(Real) / 4;

NORMKIT_HOT __m128i half_of(__m256i value, bool high) {
  return high ? _mm256_extracti128_si256(value, 1) : _mm256_castsi256_si128(value);
}

// As a pinned float it stays in a register. g++ 12 would rebuild an integer constant in every turn
// of a loop. clang would copy a pinned one there.
NORMKIT_HOT Integers constant(std::uint32_t word) {
  auto all = splat(with_bits<float>(word));
  if constexpr (!is_clang) NORMKIT_PIN(all);
  return NORMKIT_RECAST(Integers, all);
}

// Must follow a call that passes registers. g++ takes their upper halves to be clean after it, and
// would return without clearing them, which stalls Zen 3's next SSE code for 250 ns.
NORMKIT_HOT void mark_upper_halves() {
#if NORMKIT_GNU && !defined(__clang__)
  [[maybe_unused]] Integers unused;
  __asm__ volatile("" : "=x"(unused));
#endif
}

// The lowest bit of a half is clear. Setting it sends that away from zero, and moves no other value
// as far as a half.
template <bool ToEven, class Floats> NORMKIT_HOT Integers to_int32(Floats value) {
  if constexpr (!ToEven)
    value = NORMKIT_RECAST(Floats,
                           NORMKIT_MM_BITS(or_si)(NORMKIT_RECAST(Integers, value), constant(1)));
  return NORMKIT_MM(cvtps_epi32)(value);
}

template <class To> NORMKIT_HOT To load_bytes(const void* from) {
  To value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Before version 11, g++ would take a memcpy through the stack.
template <class Register> NORMKIT_HOT void store_register(void* to, Register value) {
  NORMKIT_MM(storeu_ps)(static_cast<float*>(to), NORMKIT_RECAST(decltype(splat(0.0F)), value));
}

#define NORMKIT_RETURN(name, finish, ...)                                             \
  if constexpr (sizeof(Real) == 4) return finish(NORMKIT_MM(name##_ps)(__VA_ARGS__)); \
  if constexpr (sizeof(Real) == 8) return finish(NORMKIT_MM(name##_pd)(__VA_ARGS__))

// g++ copies registers around a pin, and those copies take an ALU on Ice Lake. An instruction in
// assembly is as opaque. clang has no such fault, and would put the second operand in memory.
// g++ never rearranges an FMA, and a pin would make it copy every accumulator.
#if NORMKIT_GNU && !defined(__clang__)
#define NORMKIT_RETURN_PINNED(name, first)                                         \
  if constexpr (sizeof(Real) == 4)                                                 \
    __asm__("v" #name "ps {%2, %1, %0|%0, %1, %2}" : "=v"(a) : first(a), "vm"(b)); \
  if constexpr (sizeof(Real) == 8)                                                 \
    __asm__("v" #name "pd {%2, %1, %0|%0, %1, %2}" : "=v"(a) : first(a), "vm"(b)); \
  return a
#define NORMKIT_PIN_FMA Register
#else
#define NORMKIT_RETURN_PINNED(name, first) NORMKIT_RETURN(name, pin, a, b)
#define NORMKIT_PIN_FMA pin
#endif

template <class Real> struct Math {
#if NORMKIT_GNU
  // NOLINTNEXTLINE(modernize-use-using): g++ drops the attribute from a dependent alias
  typedef Real Register __attribute__((vector_size(register_bytes)));
#else
  using Register = decltype(splat(Real{}));
#endif
  static constexpr int lanes = register_bytes / sizeof(Real);

  static NORMKIT_HOT Register pin(Register a) {
    NORMKIT_PIN(a);
    return a;
  }
  static NORMKIT_HOT Register broadcast(Real value) { return pin(splat(value)); }
  static NORMKIT_HOT Register add(Register a, Register b) { NORMKIT_RETURN_PINNED(add, "%v"); }
  static NORMKIT_HOT Register subtract(Register a, Register b) { NORMKIT_RETURN_PINNED(sub, "v"); }
  static NORMKIT_HOT Register multiply(Register a, Register b) { NORMKIT_RETURN_PINNED(mul, "%v"); }
  static NORMKIT_HOT Register fma(Register a, Register b, Register c) {
    NORMKIT_RETURN(fmadd, NORMKIT_PIN_FMA, a, b, c);
  }
#if NORMKIT_GNU
  static NORMKIT_HOT Register divide(Register a, Register b) { return exact_quotient<Real>(a, b); }
  static NORMKIT_HOT Register root(Register a) { return exact_root<Real>(a); }
#else
  static NORMKIT_HOT Register divide(Register a, Register b) { NORMKIT_RETURN(div, pin, a, b); }
  static NORMKIT_HOT Register root(Register a) { NORMKIT_RETURN(sqrt, pin, a); }
#endif
  static NORMKIT_HOT Register smaller(Register a, Register b) { NORMKIT_RETURN(min, pin, a, b); }
  static NORMKIT_HOT Register larger(Register a, Register b) { NORMKIT_RETURN(max, pin, a, b); }

  static NORMKIT_HOT Integers magnitude(Register a) {
    constexpr long long mask = sizeof(Real) == 4 ? 0x7fffffff7fffffff : INT64_MAX;
    return NORMKIT_MM_BITS(and_si)(NORMKIT_RECAST(Integers, a), splat(mask));
  }
  static NORMKIT_HOT Register absolute(Register a) {
    return NORMKIT_RECAST(Register, magnitude(a));
  }
  static NORMKIT_HOT Register larger_magnitude(Register a, Register b) {
    static_assert(sizeof(Real) == 4, "AVX2 has no maximum of 64-bit integers.");
    return NORMKIT_RECAST(
        Register, NORMKIT_MM(max_epi32)(NORMKIT_RECAST(Integers, a), NORMKIT_RECAST(Integers, b)));
  }
  static NORMKIT_HOT Register larger_negative(Register a, Register b) {
    return NORMKIT_RECAST(
        Register, NORMKIT_MM(max_epu32)(NORMKIT_RECAST(Integers, a), NORMKIT_RECAST(Integers, b)));
  }
  static NORMKIT_HOT unsigned beyond(Register a, Register b) {
    return Native<Real>::greater_bits(magnitude(a), magnitude(b));
  }
  static NORMKIT_HOT Register low_bits_as_exponent(Register a) {
    const auto bits = NORMKIT_RECAST(Integers, a);
    return NORMKIT_RECAST(Register, sizeof(Real) == 4
                                        ? NORMKIT_MM(slli_epi32)(bits, mantissa_bits<float>)
                                        : NORMKIT_MM(slli_epi64)(bits, mantissa_bits<double>));
  }
  // For a compiler without a shuffle of its own.
  template <int... Lane> static NORMKIT_HOT Register pick(Register a, Register b) {
    using Words = decltype(splat(0.0F));
    static constexpr BitsOf<Real> order[] = {
        BitsOf<Real>(sizeof(Real) == 4 ? Lane : Lane * 0x200000002 + 0x100000000)...};
    return NORMKIT_RECAST(Register, pick_words(NORMKIT_RECAST(Words, a), NORMKIT_RECAST(Words, b),
                                               load_bytes<Integers>(order)));
  }
};

#undef NORMKIT_RETURN
#undef NORMKIT_RETURN_PINNED
#undef NORMKIT_PIN_FMA

#if NORMKIT_GNU
template <class Real> struct LaneMath {
  using Register = Real;
  static constexpr int lanes = 1;

  static NORMKIT_HOT Real pin(Real a) { return pinned(a); }
  static NORMKIT_HOT Real broadcast(Real value) { return value; }
  static NORMKIT_HOT Real add(Real a, Real b) { return pin(a + b); }
  static NORMKIT_HOT Real subtract(Real a, Real b) { return pin(a - b); }
  static NORMKIT_HOT Real multiply(Real a, Real b) { return pin(a * b); }
  static NORMKIT_HOT Real divide(Real a, Real b) {
    if constexpr (sizeof(Real) == 4) __asm__("vdivss {%1, %0, %0|%0, %0, %1}" : "+v"(a) : "v"(b));
    if constexpr (sizeof(Real) == 8) __asm__("vdivsd {%1, %0, %0|%0, %0, %1}" : "+v"(a) : "v"(b));
    return a;
  }
  static NORMKIT_HOT Real root(Real a) {
    if constexpr (sizeof(Real) == 4) __asm__("vsqrtss %0, %0, %0" : "+v"(a));
    if constexpr (sizeof(Real) == 8) __asm__("vsqrtsd %0, %0, %0" : "+v"(a));
    return a;
  }
  static NORMKIT_HOT unsigned beyond(Real a, Real b) {
    return (with_bits<BitsOf<Real>>(a) & magnitude_mask<Real>) >
           (with_bits<BitsOf<Real>>(b) & magnitude_mask<Real>);
  }
};
#endif

template <class Real> struct Memory : Native<Real> {
  using Register = typename Math<Real>::Register;

  template <class T> static NORMKIT_HOT Register load(const T* from) {
    if constexpr (is_half<T>) {
      return Native<Real>::widen(load_bytes<Halves>(from), As<T>{});
    } else if constexpr (sizeof(T) < sizeof(Real)) {
      return NORMKIT_MM(cvtps_pd)(load_bytes<HalfOfFloats>(from));
    } else {
      return load_bytes<Register>(from);
    }
  }
  static NORMKIT_HOT auto load_halves(const void* from) { return load_bytes<Integers>(from); }
  template <class Half> static NORMKIT_HOT Register repeat(const Half* from) {
    return Native<Real>::widen(half_of(NORMKIT_MM(set1_epi16)(with_bits<short>(*from)), false),
                               As<Half>{});
  }
  template <bool Split, class Half>
  static NORMKIT_HOT void widen_both(Integers halves, Register& low, Register& high) {
    if constexpr (Split) {
      NORMKIT_PIN(halves);  // or it is loaded twice
      low = NORMKIT_RECAST(Register, NORMKIT_MM(slli_epi32)(halves, 16));
      high = NORMKIT_RECAST(Register, NORMKIT_MM_BITS(and_si)(halves, constant(0xffff0000)));
    } else {
      low = Native<Real>::widen(half_of(halves, false), As<Half>{});
      high = Native<Real>::widen(half_of(halves, true), As<Half>{});
    }
  }

  // To bfloat16, on a shorter way than narrowing and widening. An odd upper half tips a tie over.
  static NORMKIT_HOT Register round_in_place(Register value) {
    const auto bits = NORMKIT_RECAST(Integers, value);
    const Integers tipped = masked_or(NORMKIT_MM(srli_epi32)(bits, 16), constant(1), bits);
    return NORMKIT_RECAST(Register,
                          NORMKIT_MM_BITS(and_si)(NORMKIT_MM(add_epi32)(tipped, constant(0x7fff)),
                                                  constant(0xffff0000)));
  }

  template <class T> static NORMKIT_HOT void store(T* to, Register value) {
    if constexpr (sizeof(T) < sizeof(Real)) {
      const HalfOfFloats floats = NORMKIT_MM(cvtpd_ps)(value);
      std::memcpy(to, &floats, sizeof floats);
    } else {
      store_register(to, value);
    }
  }
  template <Index Bytes, class Part> static NORMKIT_HOT void stream(void* to, Part value) {
    if constexpr (sizeof value > Bytes) {
      stream<Bytes>(to, half_of(value, false));
      stream<Bytes>(static_cast<char*>(to) + sizeof value / 2, half_of(value, true));
    } else if constexpr (Bytes == register_bytes) {
      NORMKIT_MM_BITS(stream_si)(static_cast<Integers*>(to), value);
    } else {
      _mm_stream_si128(static_cast<__m128i*>(to), value);
    }
  }
  template <Index Bytes, class T, class... Registers>
  static NORMKIT_HOT void stream_all(T* to, Registers... values) {
    constexpr Index step = register_bytes / sizeof(T);
    ((stream<Bytes>(to, NORMKIT_RECAST(Integers, values)), to += step), ...);
  }
  template <class T> static NORMKIT_HOT bool suits_pieces(const T* to) {
    return address_of(to) % (is_half<T> ? register_bytes : tuning::streamed_piece_bytes) == 0;
  }
  // In 16 bits, a piece is a register.
  template <class T, class... Registers>
  static NORMKIT_HOT void store_whole(T* line, Index i, bool streams, Streaming how,
                                      Registers... values) {
    constexpr Index step = register_bytes / sizeof(T);
    if (NORMKIT_UNLIKELY(streams)) {
      const bool is_sure = how >= Streaming::registers;
      const bool takes_widest = how == Streaming::try_widest || how == Streaming::widest;
      T* const to = line + (is_sure ? i : opaque(i));
      if (is_half<T> || how == Streaming::try_registers || how == Streaming::registers) {
        if (is_sure || address_of(to) % register_bytes == 0)
          return stream_all<register_bytes>(to, values...);
      } else if (takes_widest && address_of(to) % register_bytes == 0) {
        return stream_all<register_bytes>(to, values...);
      } else if (is_sure || suits_pieces(to)) {
        return stream_all<tuning::streamed_piece_bytes>(to, values...);
      }
    }
    ((store_register(line + i, values), i += step), ...);
  }
  template <bool ToEven> static NORMKIT_HOT void store_int8(std::int8_t* to, Register value) {
    const __m128i bytes = low_bytes(to_int32<ToEven>(value));
    std::memcpy(to, &bytes, register_bytes / 4);
  }
  // Of four registers of bytes. Lane 4 j + k has the integer sum of the j-th 16 in the k-th.
  static NORMKIT_HOT Register sum_sixteens(const std::int8_t* from) {
    Integers eights[4];
    NORMKIT_UNROLL
    for (Integers& sums : eights) {
      sums = NORMKIT_MM(sad_epu8)(
          NORMKIT_MM_BITS(xor_si)(load_bytes<Integers>(from), constant(0x80808080)), constant(0));
      from += register_bytes;
    }
    const Integers all = NORMKIT_MM(packs_epi32)(NORMKIT_MM(packs_epi32)(eights[0], eights[1]),
                                                 NORMKIT_MM(packs_epi32)(eights[2], eights[3]));
    const Integers sums = NORMKIT_MM(madd_epi16)(NORMKIT_MM(sub_epi16)(all, constant(0x04000400)),
                                                 constant(0x00010001));
    return NORMKIT_RECAST(Register, sums);
  }
  static NORMKIT_HOT void store_sums(std::int16_t* to, Register integers) {
    const Halves halves = low_halves(NORMKIT_RECAST(Integers, integers));
    std::memcpy(to, &halves, sizeof halves);
  }
};

#undef NORMKIT_MM
#undef NORMKIT_MM_BITS
