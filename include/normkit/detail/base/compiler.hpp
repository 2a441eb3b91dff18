// Every compiler extension that normkit uses outside its instruction-set files, each with a
// standard fallback. NORMKIT_NO_EXTENSIONS selects the fallbacks on any compiler.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

// clang has GNU's extensions in MSVC mode too.
#if (defined(__GNUC__) || defined(__clang__)) && !defined(NORMKIT_NO_EXTENSIONS)
#define NORMKIT_GNU 1
#else
#define NORMKIT_GNU 0
#endif

#if defined(_MSC_VER) && !NORMKIT_GNU && !defined(NORMKIT_NO_EXTENSIONS)
#define NORMKIT_MSVC 1
#include <intrin.h>
#else
#define NORMKIT_MSVC 0
#endif

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define NORMKIT_EXCEPTIONS 1
#else
#define NORMKIT_EXCEPTIONS 0
#endif

#if !defined(NORMKIT_NO_SIMD) && (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC)
#define NORMKIT_X86 1
#else
#define NORMKIT_X86 0
#endif

#if !defined(NORMKIT_NO_SIMD) && \
    ((defined(__aarch64__) && defined(__ARM_NEON)) || defined(_M_ARM64))
#define NORMKIT_NEON 1
#else
#define NORMKIT_NEON 0
#endif

#if !defined(NORMKIT_NO_SIMD) && defined(__wasm_simd128__)
#define NORMKIT_WASM 1
#else
#define NORMKIT_WASM 0
#endif

// Whether the unit's own flags give it FMA. MSVC says only that it has AVX2.
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(_M_ARM64) || \
    defined(__FP_FAST_FMA) || (NORMKIT_MSVC && defined(__AVX2__)) ||       \
    (defined(__riscv_flen) && __riscv_flen >= 64)
#define NORMKIT_FMA 1
#else
#define NORMKIT_FMA 0
#endif

#if NORMKIT_GNU
// For the members of types that cross translation units. A function that leaves no symbol cannot
// be replaced at link time by a copy that was compiled for a newer CPU.
#define NORMKIT_NO_SYMBOL __attribute__((always_inline)) inline
#define NORMKIT_NOINLINE __attribute__((noinline))
#define NORMKIT_COLD __attribute__((noinline, cold))
#elif NORMKIT_MSVC
#define NORMKIT_NO_SYMBOL __forceinline
#define NORMKIT_NOINLINE __declspec(noinline)
#define NORMKIT_COLD __declspec(noinline)
#else
#define NORMKIT_NO_SYMBOL inline
#define NORMKIT_NOINLINE
#define NORMKIT_COLD
#endif

#if NORMKIT_GNU && defined(__MINGW32__) && !defined(__clang__)
#define NORMKIT_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#elif NORMKIT_GNU
#define NORMKIT_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define NORMKIT_PRINTF(text, first)
#endif

#if NORMKIT_GNU
#define NORMKIT_UNROLL NORMKIT_PRAGMA(GCC unroll 16)
#define NORMKIT_ROLLED NORMKIT_PRAGMA(GCC unroll 1)
#define NORMKIT_EXPECT(condition, value) __builtin_expect(static_cast<bool>(condition), value)
#define NORMKIT_IS_KNOWN(value) __builtin_constant_p(value)
// The bits of one SIMD register as another type of register.
#define NORMKIT_RECAST(to, value) to(value)
#else
#define NORMKIT_UNROLL
#define NORMKIT_ROLLED
#define NORMKIT_EXPECT(condition, value) (condition)
#define NORMKIT_IS_KNOWN(value) false
#define NORMKIT_RECAST(to, value) with_bits<to>(value)
#endif
#define NORMKIT_LIKELY(condition) NORMKIT_EXPECT(condition, true)
#define NORMKIT_UNLIKELY(condition) NORMKIT_EXPECT(condition, false)

// The given lanes of two GNU vectors, where those of b follow those of a. `Order` is a vector of as
// many integers, of the same size.
#ifdef __clang__
#define NORMKIT_SHUFFLE(Order, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define NORMKIT_SHUFFLE(Order, a, b, ...) __builtin_shuffle(a, b, Order{__VA_ARGS__})
#endif

// For the pieces of a dense call, and as HOT for those of a kernel, which never throw. That spares
// g++ their cleanup paths. Debug and scalar builds would only grow from either.
#if NORMKIT_GNU && !defined(__NO_INLINE__) && (NORMKIT_X86 || NORMKIT_NEON || NORMKIT_WASM)
#define NORMKIT_INLINE __attribute__((always_inline)) inline
#ifdef __clang__  // it would guard the calls within, and so make no tail call
#define NORMKIT_HOT NORMKIT_INLINE
#else
#define NORMKIT_HOT __attribute__((always_inline, nothrow)) inline
#endif
#define NORMKIT_INLINE_LAMBDA __attribute__((always_inline))
#elif NORMKIT_MSVC
#define NORMKIT_INLINE __forceinline
#define NORMKIT_HOT __forceinline
#define NORMKIT_INLINE_LAMBDA
#else
#define NORMKIT_INLINE inline
#define NORMKIT_HOT inline
#define NORMKIT_INLINE_LAMBDA
#endif

// Functions between BEGIN and END are compiled for the given CPU features. Each must end the macro
// that uses it: g++ 16 drops the tokens that follow a change of target.
#define NORMKIT_PRAGMA(...) _Pragma(#__VA_ARGS__)
#if !NORMKIT_GNU  // MSVC allows every intrinsic anywhere
#define NORMKIT_BEGIN_TARGET(features)
#define NORMKIT_END_TARGET
#elif defined(__clang__)
#define NORMKIT_BEGIN_TARGET(features) \
  NORMKIT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define NORMKIT_END_TARGET NORMKIT_PRAGMA(clang attribute pop)
#else
// g++ 12 warns about the deliberately undefined registers inside its own AVX-512 intrinsics.
#define NORMKIT_BEGIN_TARGET(features)                           \
  NORMKIT_PRAGMA(GCC diagnostic push)                            \
  NORMKIT_PRAGMA(GCC diagnostic ignored "-Wmaybe-uninitialized") \
  NORMKIT_PRAGMA(GCC diagnostic ignored "-Wuninitialized")       \
  NORMKIT_PRAGMA(GCC push_options) NORMKIT_PRAGMA(GCC target(features))
#define NORMKIT_END_TARGET NORMKIT_PRAGMA(GCC diagnostic pop) NORMKIT_PRAGMA(GCC pop_options)
#endif

// Hides a value's origin from the optimizer, at no cost. An operation whose result is pinned cannot
// be contracted or reassociated with the next one, whatever -ffast-math or -ffp-contract say.
#if NORMKIT_GNU && defined(__x86_64__)
#define NORMKIT_FLOAT_REGISTER "+v"
#elif NORMKIT_GNU && defined(__aarch64__)
#define NORMKIT_FLOAT_REGISTER "+w"
#elif NORMKIT_GNU && defined(__wasm__)
#define NORMKIT_FLOAT_REGISTER "+r"
#elif NORMKIT_GNU && defined(__riscv) && NORMKIT_FMA
#define NORMKIT_FLOAT_REGISTER "+f"
#else
#define NORMKIT_FLOAT_REGISTER "+m"
#endif
#if NORMKIT_GNU
#define NORMKIT_PIN(value) __asm__("" : NORMKIT_FLOAT_REGISTER(value))
#define NORMKIT_PIN_BOTH(a, b) __asm__("" : NORMKIT_FLOAT_REGISTER(a), NORMKIT_FLOAT_REGISTER(b))
#else
#define NORMKIT_PIN(value) static_cast<void>(value)
#define NORMKIT_PIN_BOTH(a, b) static_cast<void>(0)
#endif

#define NORMKIT_JOIN(a, b, c, d, e, f, g, h) NORMKIT_JOIN_OF(a, b, c, d, e, f, g, h)
#define NORMKIT_JOIN_OF(a, b, c, d, e, f, g, h) a##b##c##d##e##f##g##h

// NORMKIT_BUILD is the inline namespace of all code that leaves symbols. Its name spells the flags
// that change that code, so that translation units built with different ones never share a
// function.
#if NORMKIT_MSVC
// Its traditional preprocessor cannot split __VA_ARGS__, so a macro that is not set spells itself.
#define NORMKIT_BUILD                                                                      \
  NORMKIT_JOIN(build, NORMKIT_EXCEPTIONS, __AVX__, __AVX2__, __AVX512F__, NORMKIT_NO_SIMD, \
               NORMKIT_NO_RUNTIME_DISPATCH, NORMKIT_NO_AVX512)
#else
// NORMKIT_BIT(MACRO) is 1 where MACRO is defined as 1 or as nothing, and otherwise 0.
#define NORMKIT_BIT(macro) NORMKIT_BIT_OF(macro)
#define NORMKIT_BIT_OF(value) NORMKIT_SECOND(NORMKIT_SET_##value 1, 0, unused)
#define NORMKIT_SET_1 unused,
#define NORMKIT_SET_ unused,
#define NORMKIT_SECOND(...) NORMKIT_SECOND_OF(__VA_ARGS__)
#define NORMKIT_SECOND_OF(first, second, ...) second
#define NORMKIT_BUILD                                                                              \
  NORMKIT_JOIN(                                                                                    \
      build_,                                                                                      \
      NORMKIT_JOIN(NORMKIT_BIT(__SSE3__), NORMKIT_BIT(__SSSE3__), NORMKIT_BIT(__SSE4_1__),         \
                   NORMKIT_BIT(__SSE4_2__), NORMKIT_BIT(__AVX__), NORMKIT_BIT(__AVX2__),           \
                   NORMKIT_BIT(__FMA__), NORMKIT_BIT(__F16C__)),                                   \
      NORMKIT_JOIN(NORMKIT_BIT(__AVX512F__), NORMKIT_BIT(__AVX512BW__), NORMKIT_BIT(__AVX512DQ__), \
                   NORMKIT_BIT(__AVX512VL__), NORMKIT_BIT(__AVX512VBMI__),                         \
                   NORMKIT_BIT(__AVX512VBMI2__), NORMKIT_BIT(__AVX512BF16__),                      \
                   NORMKIT_BIT(__AVX512FP16__)),                                                   \
      NORMKIT_JOIN(NORMKIT_BIT(__BMI__), NORMKIT_BIT(__BMI2__), NORMKIT_BIT(__LZCNT__),            \
                   NORMKIT_BIT(__MOVBE__), NORMKIT_BIT(__FMA4__), NORMKIT_BIT(__APX_F__),          \
                   NORMKIT_BIT(__ARM_FEATURE_SVE), NORMKIT_BIT(__ARM_FEATURE_SVE2)),               \
      NORMKIT_JOIN(NORMKIT_BIT(NORMKIT_NO_SIMD), NORMKIT_BIT(NORMKIT_NO_RUNTIME_DISPATCH),         \
                   NORMKIT_BIT(NORMKIT_NO_AVX512), NORMKIT_BIT(__FAST_MATH__),                     \
                   NORMKIT_BIT(__NO_INLINE__), NORMKIT_BIT(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC),  \
                   NORMKIT_WASM, 0),                                                               \
      NORMKIT_GNU, NORMKIT_EXCEPTIONS, 0)
#endif

// MSVC has no pins, so it is told not to rearrange arithmetic. nvcc warns of the pragmas that it
// passes on to its host compiler.
#if NORMKIT_MSVC
#define NORMKIT_PUSH_SETTINGS __pragma(float_control(precise, on, push))
#define NORMKIT_POP_SETTINGS __pragma(float_control(pop))
#elif defined(__NVCC_DIAG_PRAGMA_SUPPORT__)
#define NORMKIT_PUSH_SETTINGS \
  NORMKIT_PRAGMA(nv_diagnostic push) NORMKIT_PRAGMA(nv_diag_suppress 1675)
#define NORMKIT_POP_SETTINGS NORMKIT_PRAGMA(nv_diagnostic pop)
#else
#define NORMKIT_PUSH_SETTINGS
#define NORMKIT_POP_SETTINGS
#endif

// clang-format off
#define NORMKIT_BEGIN_DETAIL \
  NORMKIT_PUSH_SETTINGS namespace normkit::detail { inline namespace NORMKIT_BUILD {
#define NORMKIT_END_DETAIL }} NORMKIT_POP_SETTINGS
// clang-format on

namespace normkit::detail {

using Index = std::int64_t;

inline namespace NORMKIT_BUILD {

// For the places where it optimizes unlike g++.
#ifdef __clang__
inline constexpr bool is_clang = true;
#else
inline constexpr bool is_clang = false;
#endif

// The default template argument that carries the namespace's name into a functor's call operator.
struct Build {};

// These stand in for std::min and its kin, whose symbols all translation units share.
template <class T> constexpr T lesser(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T greater(T a, T b) { return a < b ? b : a; }
constexpr Index absolute(Index value) { return value < 0 ? -value : value; }
// Without a sign, a division by a power of two is one shift.
constexpr Index divide_up(Index a, Index b) {
  return static_cast<Index>(static_cast<std::uint64_t>(a + b - 1) / static_cast<std::uint64_t>(b));
}
constexpr Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

// At least 1.
constexpr Index power_of_two_up_to(Index limit) {
  Index power = 1;
  while (power * 2 <= limit) power *= 2;
  return power;
}

template <class Real> NORMKIT_INLINE Real pinned(Real value) {
  NORMKIT_PIN(value);
  return value;
}

// Hides an index or pointer from the optimizer. g++ would otherwise derive a pointer for every
// operand of a rare branch, and keep them all up to date in the hot loop beside it.
template <class T> NORMKIT_INLINE T opaque(T index) {
#if NORMKIT_GNU
  __asm__("" : "+r"(index));
#endif
  return index;
}

// Both factors are at least 0.
inline bool multiply_overflows(Index a, Index b, Index& product) {
#if NORMKIT_GNU
  return __builtin_mul_overflow(a, b, &product);
#else
  const bool overflows = b != 0 && a > INT64_MAX / b;
  product = overflows ? 0 : a * b;
  return overflows;
#endif
}

NORMKIT_INLINE std::uintptr_t address_of(const void* base, Index bytes = 0) {
  return reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(bytes);
}

// Into L1 if `Near`, and otherwise into L2. The address may lie outside every object, so it is an
// integer.
template <bool Near = false> NORMKIT_HOT void prefetch([[maybe_unused]] std::uintptr_t address) {
#if NORMKIT_GNU
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, Near ? 3 : 1);
#elif NORMKIT_MSVC && NORMKIT_X86
  _mm_prefetch(reinterpret_cast<const char*>(address), Near ? _MM_HINT_T0 : _MM_HINT_T2);
#endif
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
