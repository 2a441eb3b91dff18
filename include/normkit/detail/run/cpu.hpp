// Which of this unit's backends the CPU can run.
#pragma once

#include "normkit/detail/simd/block.hpp"

#if NORMKIT_FIRST_TARGET < NORMKIT_LAST_TARGET
#include <cpuid.h>
#endif

NORMKIT_BEGIN_DETAIL
enum class Tier { unknown, portable = 128, avx2 = 256, avx512 = 512 };

inline constexpr Tier first_tier = Tier{NORMKIT_FIRST_TARGET};

#if NORMKIT_FIRST_TARGET < NORMKIT_LAST_TARGET
NORMKIT_COLD inline Tier best_tier() {
  __builtin_cpu_init();  // a static initializer may get here before the runtime has done it
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __cpuid(1, eax, ebx, ecx, edx);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || (ecx & bit_F16C) == 0) {
    return first_tier;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return NORMKIT_AVX512 && has_avx512 ? Tier::avx512 : Tier::avx2;
}

// A relaxed atomic, because a function-local static is a lock. Threads that race store one value.
inline int chosen_tier = 0;

// Tests and benchmarks step down from best_tier() with this.
inline void use_tier(Tier tier) {
  __atomic_store_n(&chosen_tier, static_cast<int>(tier), __ATOMIC_RELAXED);
}

NORMKIT_INLINE Tier current_tier() {
  auto tier = static_cast<Tier>(__atomic_load_n(&chosen_tier, __ATOMIC_RELAXED));
  if (NORMKIT_UNLIKELY(tier == Tier::unknown)) use_tier(tier = best_tier());
  return tier;
}
#else
inline Tier best_tier() { return first_tier; }
inline void use_tier(Tier) {}
inline Tier current_tier() { return first_tier; }
#endif

inline const char* backend_name() {
#if NORMKIT_PORTABLE
  if (current_tier() == Tier::portable) return portable::name;
#endif
  return current_tier() == Tier::avx512 ? "avx512" : "avx2";
}
NORMKIT_END_DETAIL
