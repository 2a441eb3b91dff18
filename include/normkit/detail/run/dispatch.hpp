// The one choice among the backends in a call.
#pragma once

#include "normkit/detail/run/kernels.hpp"
#include "normkit/detail/simd/cpu.hpp"

NORMKIT_BEGIN_DETAIL
inline bool has_row_kernels() {
  [[maybe_unused]] const Tier tier = current_tier();
#if NORMKIT_PORTABLE
  if (tier == Tier::portable) return portable::is_tuned;
#endif
  return true;
}

// Returns the rows that are done, or -1 where this backend has no row kernel.
struct RowsOnThisCpu {
  bool is_chosen = false;  // a caller that has asked for the tier spares this the way to find it

  template <class P, class Real>
  NORMKIT_INLINE Index operator()(const P& p, const Job<Real>& job) const {
    [[maybe_unused]] const Tier tier = is_chosen ? stored_tier() : current_tier();
#if NORMKIT_AVX512
    if (tier > Tier::avx2) return avx512::run_rows(p, job);
#endif
#if NORMKIT_AVX2
    if (tier == Tier::avx2) return avx2::run_rows(p, job);
#endif
#if NORMKIT_PORTABLE
    if constexpr (portable::is_tuned) return portable::run_rows(p, job);
#endif
    return -1;
  }
};

template <class P> const Kernels<typename P::Real>& kernels_for_this_cpu() {
  [[maybe_unused]] const Tier tier = current_tier();
#if NORMKIT_AVX512 && NORMKIT_FIRST_TARGET < 512
  if (tier == Tier::avx512) {
    // For run-time types, AVX-512 would gain too little for its code.
    if constexpr (P::has_any_floats) return avx2::kernels_of<P>;
    if constexpr (!P::has_any_floats) return avx512::kernels_of<P>;
  }
#endif
#if NORMKIT_AVX2 && NORMKIT_PORTABLE
  if (tier == Tier::avx2) return avx2::kernels_of<P>;
#endif
#if NORMKIT_PORTABLE
  return portable::kernels_of<P>;
#elif NORMKIT_AVX2
  return avx2::kernels_of<P>;
#else
  return avx512::kernels_of<P>;
#endif
}
NORMKIT_END_DETAIL
