// Which backends a translation unit holds, and which of them the CPU can run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "normkit/detail/base/bits.hpp"
#include "normkit/detail/base/tuning.hpp"
#include "normkit/float16.hpp"

// "Native" is the backend that the compiler's flags select.
#if NORMKIT_X86 && NORMKIT_GNU && defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define NORMKIT_NATIVE_BITS 512
#elif !defined(__AVX512F__)
#define NORMKIT_NATIVE_BITS 256
#endif
#endif
#ifndef NORMKIT_NATIVE_BITS
#define NORMKIT_NATIVE_BITS 128
#endif

// With AVX but not AVX2, xsimd falls back on its SSE functions. Unless they are inlined, their AVX
// copies would replace those of baseline units at link time, so such a debug build goes scalar.
#if NORMKIT_NATIVE_BITS == 128 && defined(__AVX__) && defined(__NO_INLINE__)
#define NORMKIT_XSIMD 0
#else
#define NORMKIT_XSIMD (NORMKIT_X86 || NORMKIT_NEON)
#endif

// A "step" is a wider backend that is compiled beside it and chosen at run time.
#if NORMKIT_X86 && NORMKIT_GNU && !defined(NORMKIT_NO_RUNTIME_DISPATCH)
#define NORMKIT_STEP_AVX2 (NORMKIT_NATIVE_BITS < 256)
#define NORMKIT_STEP_AVX512 (NORMKIT_NATIVE_BITS < 512 && !NORMKIT_BIT(NORMKIT_NO_AVX512))
#else
#define NORMKIT_STEP_AVX2 0
#define NORMKIT_STEP_AVX512 0
#endif

#define NORMKIT_AVX2_FEATURES "avx2,fma,f16c"
#define NORMKIT_AVX512_FEATURES "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"

#if NORMKIT_STEP_AVX2 || NORMKIT_STEP_AVX512
#include <cpuid.h>
#endif

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// Stands in a count's place for "all lanes", so that whole blocks carry no mask.
struct Whole {};

// A whole block whose next or previous neighbour may be read with it.
struct LowOfTwo : Whole {};
struct HighOfTwo : Whole {};

// A whole block of bfloat16 with its even elements in the first lanes, which takes no shuffle.
struct EvensFirst : Whole {};

// Selects the overload for an element type.
template <class T> struct As {};

// The low half of the last is zero, so that a kernel can use the tier as a mask.
enum class Tier { unknown, native, avx2, avx512, avx512_bf16 = 1 << 16 };

#if NORMKIT_STEP_AVX2 || NORMKIT_STEP_AVX512

NORMKIT_COLD inline Tier best_tier() {
  __builtin_cpu_init();  // a static initializer may get here before the runtime has done it
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __cpuid(1, eax, ebx, ecx, edx);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || (ecx & bit_F16C) == 0) {
    return Tier::native;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (NORMKIT_STEP_AVX512 && has_avx512) {
    constexpr unsigned bf16_bit = 1U << 5;
    __cpuid_count(7, 1, eax, ebx, ecx, edx);
    return (eax & bf16_bit) != 0 ? Tier::avx512_bf16 : Tier::avx512;
  }
  return NORMKIT_STEP_AVX2 ? Tier::avx2 : Tier::native;
}

// A relaxed atomic, because a function-local static is a lock. Threads that race store one value.
inline int chosen_tier = 0;

// Tests and benchmarks step down from best_tier() with this.
inline void use_tier(Tier tier) {
  __atomic_store_n(&chosen_tier, static_cast<int>(tier), __ATOMIC_RELAXED);
}

inline Tier current_tier() {
  auto tier = static_cast<Tier>(__atomic_load_n(&chosen_tier, __ATOMIC_RELAXED));
  if (tier == Tier::unknown) use_tier(tier = best_tier());
  return tier;
}

#else

inline Tier best_tier() { return Tier::native; }
inline void use_tier(Tier) {}
inline Tier current_tier() { return Tier::native; }

#endif

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
