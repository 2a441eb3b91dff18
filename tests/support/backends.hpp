// Steps down from the backend that the library picks.
#pragma once

#include <normkit/detail/simd/cpu.hpp>
#include <string_view>

namespace test {

// `name` is "portable", "avx2" or "avx512". Returns whether this build and CPU have that backend.
inline bool use_backend(std::string_view name) {
  using normkit::detail::Tier;
  const Tier tier = name == "portable" ? Tier::portable
                    : name == "avx2"   ? Tier::avx2
                                       : Tier::avx512;
  if (tier < normkit::detail::first_tier || tier > normkit::detail::best_tier()) return false;
  normkit::detail::use_tier(tier);
  return true;
}

// Whether the backend in use rounds a * b + c once.
inline bool has_fma() {
#if NORMKIT_FMA
  return true;
#else
  return normkit::detail::current_tier() != normkit::detail::Tier::portable;
#endif
}

#if NORMKIT_LAST_TARGET > 128
// Runs `calls` as if the CPU had reported these caches.
template <class Calls> void with_caches(normkit::detail::Caches caches, const Calls& calls) {
  const auto real =
      normkit::detail::known_caches.exchange(normkit::detail::with_bits<std::uint64_t>(caches));
  calls();
  normkit::detail::known_caches = real;
}
#endif

}  // namespace test
