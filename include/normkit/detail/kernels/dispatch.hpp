// Compiles the kernels once for each backend, and picks the table for this CPU.
#pragma once

// Every header comes before the target regions, or its functions would be compiled for them.
#include "normkit/detail/kernels/row_batches.hpp"
#include "normkit/detail/simd/avx2.hpp"
#include "normkit/detail/simd/avx512.hpp"
#include "normkit/detail/simd/scalar.hpp"
#include "normkit/detail/simd/xsimd_memory.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

namespace native {
// Beside a step up to AVX2, this backend runs only on CPUs from before 2013 and on Atoms. It then
// keeps to the tile kernels, which spares every program a third of its compile time and code.
inline constexpr bool is_tuned = !NORMKIT_STEP_AVX2 || NORMKIT_BIT(__FMA__);
#include "normkit/detail/kernels/backend.inc"
}  // namespace native

#if NORMKIT_STEP_AVX2
NORMKIT_BEGIN_TARGET(NORMKIT_AVX2_FEATURES)
namespace avx2 {
inline constexpr bool is_tuned = true;
#include "normkit/detail/kernels/backend.inc"
}  // namespace avx2
NORMKIT_END_TARGET
#endif

#if NORMKIT_STEP_AVX512
NORMKIT_BEGIN_TARGET(NORMKIT_AVX512_FEATURES)
namespace avx512 {
inline constexpr bool is_tuned = true;
#include "normkit/detail/kernels/backend.inc"
}  // namespace avx512
NORMKIT_END_TARGET
#endif

template <class S> const Kernels<typename S::Real>& current_kernels() {
  [[maybe_unused]] const Tier tier = current_tier();
#if NORMKIT_STEP_AVX512
  if (tier >= Tier::avx512) return avx512::kernel_table<S>;
#endif
#if NORMKIT_STEP_AVX2
  if (tier == Tier::avx2) return avx2::kernel_table<S>;
#endif
  return native::kernel_table<S>;
}

inline const char* backend_name() {
  const Tier tier = current_tier();
  return tier >= Tier::avx512 ? "avx512" : tier == Tier::avx2 ? "avx2" : native::name;
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
