// A pipeline's kernels for each backend, and the one choice among them in a call.
#ifndef NORMKIT_RUN_KERNELS
#define NORMKIT_RUN_KERNELS
#include "normkit/detail/rows/backward.hpp"
#include "normkit/detail/run/cpu.hpp"
#include "normkit/detail/strided/across.hpp"
#include "normkit/detail/strided/along.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/run/kernels.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class P>
Index run_erased_rows(const void* p, const Job<typename P::Real>& job, const GroupRange& groups) {
  return run_rows(*static_cast<const P*>(p), job, groups);
}

template <class Terms, class Real> constexpr void add_sums(Kernels<Real>& kernels) {
  kernels.sum_lanes[static_cast<int>(Terms::pass)] = sum_lanes<Real>(Terms::centred, Terms::pass);
  kernels.sum_along[static_cast<int>(Terms::pass)] = &sum_along<Terms, Real>;
  if constexpr (is_tuned)
    kernels.sum_across[static_cast<int>(Terms::pass)] = &sum_across<Terms, Real>;
}

template <class Half, class Real> constexpr void add_conversions(Kernels<Real>& kernels) {
  kernels.widen[static_cast<int>(storage_of<Half>)] = &convert_line<Half, float>;
  kernels.narrow[static_cast<int>(storage_of<Half>)] = &convert_line<float, Half>;
}

// Unless a pipeline expects to be strided, it shares the tile kernels of its twin in float: they
// would be most of what a call compiles.
template <class P> constexpr Kernels<typename P::Real> tile_kernels() {
  using Real = typename P::Real;
  using Tiled = std::conditional_t<P::strided && is_tuned, P, Retyped<P, float>>;
  Kernels<Real> kernels{};
  kernels.buffered = P::buffered;
  kernels.surveys = P::surveys;
  kernels.uses_stash = P::uses_stash;
  if constexpr (is_tuned && P::centred) kernels.spread = &spread<Real>;
  kernels.reset = &reset<Real>;
  kernels.find_stats = &find_stats<Real>;
  kernels.widened = !std::is_same_v<Tiled, P>;
  if constexpr (!std::is_same_v<Retyped<P, float>, P>) {
    add_conversions<float16>(kernels);
    add_conversions<bfloat16>(kernels);
  }
  add_sums<MeasureOf<Tiled>>(kernels);
  if constexpr (P::writes) {
    kernels.write_along = &write_along<Tiled, Real>;
    if constexpr (is_tuned && !P::buffered) kernels.write_across = &write_across<Tiled, Real>;
  }
  if constexpr (P::backward) {
    kernels.find_gradient_means = &find_gradient_means<Real>;
    add_sums<SumGradientsOf<Tiled>>(kernels);
    kernels.move_partial = &move_partial<Real>;
    kernels.move_totals = &move_partial<double>;
    kernels.add_runs = &add_runs<Real>;
    kernels.round_totals = &round_totals<Real>;
  }
  return kernels;
}

// For the same reason, such a pipeline does not have them compiled for both AVX2 and AVX-512.
template <class P> constexpr Kernels<typename P::Real> make_kernels() {
  Kernels<typename P::Real> kernels{};
#if NORMKIT_TARGET == 512 && NORMKIT_AVX2
  if constexpr (!P::strided) kernels = avx2::tile_kernels<P>();
  if constexpr (P::strided) kernels = tile_kernels<P>();
#else
  kernels = tile_kernels<P>();
#endif
  if constexpr (is_tuned && P::writes) kernels.rows = &run_erased_rows<P>;
  return kernels;
}

template <class P> inline constexpr Kernels<typename P::Real> kernels_of = make_kernels<P>();
NORMKIT_END_KERNELS

#if NORMKIT_TARGET == NORMKIT_LAST_TARGET
NORMKIT_BEGIN_DETAIL
// Returns the rows that are done, or -1 where this backend has no row kernel.
template <class P, class Real> NORMKIT_INLINE Index run_rows_on_this_cpu(const P& p,
                                                                         const Job<Real>& job,
                                                                         const GroupRange& groups) {
  [[maybe_unused]] const Tier tier = current_tier();
#if NORMKIT_AVX512
  if (tier == Tier::avx512) return avx512::run_rows(p, job, groups);
#endif
#if NORMKIT_AVX2
  if (tier == Tier::avx2) return avx2::run_rows(p, job, groups);
#endif
#if NORMKIT_PORTABLE
  if constexpr (portable::is_tuned) return portable::run_rows(p, job, groups);
#endif
  return -1;
}

template <class P> const Kernels<typename P::Real>& kernels_for_this_cpu() {
#if NORMKIT_AVX512 && NORMKIT_FIRST_TARGET < 512
  if (current_tier() == Tier::avx512) return avx512::kernels_of<P>;
#endif
#if NORMKIT_AVX2 && NORMKIT_PORTABLE
  if (current_tier() == Tier::avx2) return avx2::kernels_of<P>;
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
#endif
#include "normkit/detail/simd/next_target.inc"
#endif
