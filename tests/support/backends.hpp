// Steps down from the backend that the library picks.
#pragma once

#include <normkit/detail/simd/targets.hpp>
#include <string>

namespace test {

// `name` is "native", "avx2", "avx512" or "avx512_bf16". Returns whether this build and CPU have
// that backend.
inline bool use_backend(const std::string& name) {
  using normkit::detail::Tier;
  const Tier tier = name == "native"   ? Tier::native
                    : name == "avx2"   ? Tier::avx2
                    : name == "avx512" ? Tier::avx512
                                       : Tier::avx512_bf16;
  const bool built = tier == Tier::native || (tier == Tier::avx2 && NORMKIT_STEP_AVX2) ||
                     (tier >= Tier::avx512 && NORMKIT_STEP_AVX512);
  if (!built || tier > normkit::detail::best_tier()) return false;
  normkit::detail::use_tier(tier);
  return true;
}

// Whether the backend in use rounds a * b + c once.
inline bool has_fma() {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  return true;
#else
  return normkit::detail::current_tier() != normkit::detail::Tier::native;
#endif
}

}  // namespace test
