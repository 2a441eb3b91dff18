// Arithmetic and plain memory access for AVX2 and AVX-512, on the compiler's own vectors: xsimd
// cannot be raised above the flags of its translation unit. Included inside a backend's namespace.

#define NORMKIT_VEX 1
#include "normkit/detail/simd/x86_exact.inc"

// What the two backends spell differently. Functions on `low` and `high` serve a whole block.
template <class Real> struct Native;
template <class Real> inline constexpr int words_in = sizeof(Real) / 4;

// As a pinned float it stays in a register. g++ 12 would rebuild an integer constant in every turn
// of a loop.
NORMKIT_HOT Integers constant(std::uint32_t word) {
  auto all = splat(with_bits<float>(word));
  NORMKIT_PIN(all);
  return reinterpret_cast<Integers>(all);
}

// g++ copies registers around a pin, and those copies take an ALU on Ice Lake. An instruction in
// assembly is as opaque. clang has no such fault, and would put the second operand in memory.
#ifdef __clang__
#define NORMKIT_RETURN(result, instruction, first) return pin(result)
#else
#define NORMKIT_RETURN(result, instruction, first)                                   \
  if constexpr (sizeof(Real) == 4)                                                   \
    __asm__(instruction "ps {%2, %1, %0|%0, %1, %2}" : "=v"(a) : first(a), "vm"(b)); \
  if constexpr (sizeof(Real) == 8)                                                   \
    __asm__(instruction "pd {%2, %1, %0|%0, %1, %2}" : "=v"(a) : first(a), "vm"(b)); \
  return a
#endif

template <class Real> struct Math {
  // NOLINTBEGIN(modernize-use-using): g++ drops the attribute from a dependent alias
  typedef Real Register __attribute__((vector_size(register_bytes)));
  typedef BitsOf<Real> Bits __attribute__((vector_size(register_bytes)));
  typedef std::make_unsigned_t<BitsOf<Real>> Unsigned __attribute__((vector_size(register_bytes)));
  // NOLINTEND(modernize-use-using)
  static constexpr int lanes = register_bytes / sizeof(Real);

  static NORMKIT_HOT Register pin(Register a) {
    NORMKIT_PIN(a);
    return a;
  }
  static NORMKIT_HOT Register broadcast(Real value) { return pin(splat(value)); }
  static NORMKIT_HOT Register add(Register a, Register b) { NORMKIT_RETURN(a + b, "vadd", "%v"); }
  static NORMKIT_HOT Register subtract(Register a, Register b) {
    NORMKIT_RETURN(a - b, "vsub", "v");
  }
  static NORMKIT_HOT Register multiply(Register a, Register b) {
    NORMKIT_RETURN(a * b, "vmul", "%v");
  }
  // g++ never rearranges its built-in, and a pin would make it copy every accumulator.
  static NORMKIT_HOT Register fma(Register a, Register b, Register c) {
    return NORMKIT_BIT(__clang__) ? pin(fused(a, b, c)) : fused(a, b, c);
  }
  static NORMKIT_HOT Register divide(Register a, Register b) { return exact_quotient<Real>(a, b); }
  static NORMKIT_HOT Register root(Register a) { return exact_root<Real>(a); }
  static NORMKIT_HOT Register min(Register a, Register b) { return a < b ? a : b; }
  static NORMKIT_HOT Register max(Register a, Register b) { return a > b ? a : b; }

  static NORMKIT_HOT Bits magnitude(Register a) {
    return reinterpret_cast<Bits>(a) & magnitude_mask<Real>;
  }
  static NORMKIT_HOT Register larger_magnitude(Register a, Register b) {
    const Bits left = magnitude(a);
    const Bits right = magnitude(b);
    return reinterpret_cast<Register>(left > right ? left : right);
  }
  static NORMKIT_HOT unsigned beyond(Register a, Register b) {
    return Native<Real>::greater_bits(reinterpret_cast<Integers>(magnitude(a)),
                                      reinterpret_cast<Integers>(magnitude(b)));
  }
  static NORMKIT_HOT Register low_bits_as_exponent(Register a) {
    return reinterpret_cast<Register>(reinterpret_cast<Unsigned>(a) << mantissa_bits<Real>);
  }
};

#undef NORMKIT_RETURN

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

using Halves = long long __attribute__((vector_size(register_bytes / 2)));
using Shorts = short __attribute__((vector_size(register_bytes / 2)));
using HalfOfFloats = float __attribute__((vector_size(register_bytes / 2)));

template <class To> NORMKIT_HOT To load_bytes(const void* from) {
  To value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Real> struct Memory : Native<Real> {
  using Register = typename Math<Real>::Register;
  using Unsigned = typename Math<Real>::Unsigned;

  template <class T> static NORMKIT_HOT Register load(const T* from) {
    if constexpr (is_half<T>) {
      return Native<Real>::widen(load_bytes<Halves>(from), As<T>{});
    } else if constexpr (sizeof(T) < sizeof(Real)) {
      return __builtin_convertvector(load_bytes<HalfOfFloats>(from), Register);
    } else {
      return load_bytes<Register>(from);
    }
  }
  static NORMKIT_HOT auto load_halves(const void* from) { return load_bytes<Integers>(from); }
  template <class Half> static NORMKIT_HOT Register repeat(const Half* from) {
    return Native<Real>::widen(reinterpret_cast<Halves>(Shorts{} + with_bits<short>(*from)),
                               As<Half>{});
  }
  template <bool Split, class Half>
  static NORMKIT_HOT void widen_both(Integers halves, Register& low, Register& high) {
    if constexpr (Split) {
      NORMKIT_PIN(halves);  // or it is loaded twice
      low = reinterpret_cast<Register>(reinterpret_cast<Unsigned>(halves) << 16);
      high = reinterpret_cast<Register>(halves & constant(0xffff0000));
    } else {
      low = Native<Real>::widen(half_of(halves, false), As<Half>{});
      high = Native<Real>::widen(half_of(halves, true), As<Half>{});
    }
  }

  template <class T> static NORMKIT_HOT void store(T* to, Register value) {
    if constexpr (sizeof(T) < sizeof(Real)) {
      const auto floats = __builtin_convertvector(value, HalfOfFloats);
      std::memcpy(to, &floats, sizeof floats);
    } else {
      std::memcpy(to, &value, sizeof value);
    }
  }
  template <class T, class... Registers>
  static NORMKIT_HOT void store_whole(T* line, Index i, bool streams, Registers... values) {
    constexpr Index step = register_bytes / sizeof(T);
    T* to = nullptr;
    if (NORMKIT_UNLIKELY(streams) && address_of(to = line + opaque(i)) % register_bytes == 0) {
      ((stream_register(to, reinterpret_cast<Integers>(values)), to += step), ...);
    } else {
      ((std::memcpy(line + i, &values, register_bytes), i += step), ...);
    }
  }
  template <bool AreWhole> static NORMKIT_HOT void store_int8(std::int8_t* to, Register value) {
    const Unsigned nudge =
        (reinterpret_cast<Unsigned>(value) & 0x80000000U) | with_bits<unsigned>(0x1.fffffep-2F);
    const __m128i bytes = to_int8(AreWhole ? value : value + reinterpret_cast<Register>(nudge));
    std::memcpy(to, &bytes, register_bytes / 4);
  }
};
