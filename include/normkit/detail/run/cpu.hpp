// Which of this unit's backends the CPU can run, and how large its caches are.
#pragma once

#include "normkit/detail/simd/block.hpp"

#if NORMKIT_LAST_TARGET > 128
#include <cpuid.h>
#endif

NORMKIT_BEGIN_DETAIL
enum class Tier { unknown, portable = 128, avx2 = 256, avx512 = 512 };

inline constexpr Tier first_tier = Tier{NORMKIT_FIRST_TARGET};

// In KiB. Those of a common CPU stand in where this one reports none.
struct Caches {
  int second = 1024, third = 32768;
};

#if NORMKIT_LAST_TARGET > 128
NORMKIT_COLD inline Tier best_tier() {
  __builtin_cpu_init();  // a static initializer may get here before the runtime has done it
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __cpuid(1, eax, ebx, ecx, edx);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || (ecx & bit_F16C) == 0)
    return first_tier;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return NORMKIT_AVX512 && has_avx512 ? Tier::avx512 : Tier::avx2;
}

// Relaxed atomics, because a function-local static is a lock. Threads that race store one value.
inline int chosen_tier = 0;
inline std::uint64_t known_caches = 0;

// Tests and benchmarks step down from best_tier() with this.
inline void use_tier(Tier tier) {
  __atomic_store_n(&chosen_tier, static_cast<int>(tier), __ATOMIC_RELAXED);
}

NORMKIT_INLINE Tier current_tier() {
  if (NORMKIT_FIRST_TARGET == NORMKIT_LAST_TARGET) return first_tier;
  auto tier = static_cast<Tier>(__atomic_load_n(&chosen_tier, __ATOMIC_RELAXED));
  if (NORMKIT_UNLIKELY(tier == Tier::unknown)) use_tier(tier = best_tier());
  return tier;
}

// Intel and AMD list their caches in the same format, under two leaves.
NORMKIT_COLD inline Caches reported_caches() {
  Caches caches;
  for (const unsigned leaf : {4U, 0x8000001dU}) {
    unsigned kind = 0, shape = 0, sets = 0, unused = 0;
    for (unsigned k = 0;
         k < 8 && __get_cpuid_count(leaf, k, &kind, &shape, &sets, &unused) != 0 && kind % 32 != 0;
         ++k) {
      const Index set_bytes =
          Index{(shape >> 22) + 1} * ((shape >> 12) % 1024 + 1) * (shape % 4096 + 1);
      const auto size = static_cast<int>(set_bytes * (Index{sets} + 1) / 1024);
      if (kind / 32 % 8 == 2) caches.second = size;
      if (kind / 32 % 8 == 3) caches.third = size;
    }
  }
  return caches;
}

inline Caches cache_sizes() {
  std::uint64_t both = __atomic_load_n(&known_caches, __ATOMIC_RELAXED);
  if (both == 0)
    __atomic_store_n(&known_caches, both = with_bits<std::uint64_t>(reported_caches()),
                     __ATOMIC_RELAXED);
  return with_bits<Caches>(both);
}

// Orders streaming stores before whatever tells another thread that they are done.
NORMKIT_INLINE void end_streaming() { _mm_sfence(); }
#else
inline Tier best_tier() { return first_tier; }
inline void use_tier(Tier) {}
inline Tier current_tier() { return first_tier; }
inline Caches cache_sizes() { return {}; }
inline void end_streaming() {}
#endif

inline const char* backend_name() {
#if NORMKIT_PORTABLE
  if (current_tier() == Tier::portable) return portable::name;
#endif
  return current_tier() == Tier::avx512 ? "avx512" : "avx2";
}
NORMKIT_END_DETAIL
