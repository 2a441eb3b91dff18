// Steps down from the backend that the library picks.
#pragma once

#include <normkit/detail/simd/targets.hpp>
#include <string>

namespace test {

// `name` is "native", "avx2" or "avx512". Returns whether this build and CPU have that backend.
inline bool use_backend(const std::string& name) {
  using normkit::detail::Tier;
  const Tier tier = name == "native" ? Tier::native : name == "avx2" ? Tier::avx2 : Tier::avx512;
  const bool built = name == "native" || (name == "avx2" && NORMKIT_STEP_AVX2) ||
                     (name == "avx512" && NORMKIT_STEP_AVX512);
  if (!built || tier > normkit::detail::best_tier()) return false;
  normkit::detail::use_tier(tier);
  return true;
}

}  // namespace test
