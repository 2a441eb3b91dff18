// A pipeline's kernels for each backend.
#ifndef NORMKIT_RUN_KERNELS
#define NORMKIT_RUN_KERNELS
#include "normkit/detail/rows/buffered.hpp"
#include "normkit/detail/rows/packed.hpp"
#include "normkit/detail/run/gradients.hpp"
#include "normkit/detail/strided/as_rows.hpp"
#include "normkit/detail/strided/buffered.hpp"
#include "normkit/detail/strided/channels.hpp"
#include "normkit/detail/strided/columns.hpp"
#include "normkit/detail/strided/folding.hpp"
#include "normkit/detail/strided/heads.hpp"
#include "normkit/detail/strided/runs.hpp"
#include "normkit/detail/strided/transpose.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/run/kernels.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class P> Index run_erased_rows(const void* p, const Job<typename P::Real>& job) {
  if constexpr (may_pack<P>) {
    return run_rows_packed(*static_cast<const P*>(p), job);
  } else {
    return run_rows(*static_cast<const P*>(p), job);
  }
}

template <class Along, class Across, bool Strided, class Real>
constexpr void add_sums(Kernels<Real>& kernels) {
  constexpr auto pass = static_cast<int>(Along::pass);
  kernels.chunk[pass] = chunk_of<Real>(Along::centred, Along::pass);
  kernels.sum_along[pass] = &sum_along<Along, Strided, Real>;
  if constexpr (is_tuned) kernels.sum_across[pass] = &sum_across<Across, Strided, Real>;
}

template <class Half, class Real> constexpr void add_conversions(Kernels<Real>& kernels) {
  kernels.widen[static_cast<int>(storage_of<Half>)] = &convert_line<Half, float>;
  kernels.narrow[static_cast<int>(storage_of<Half>)] = &convert_line<float, Half>;
}

// Unless a pipeline expects to be strided, it shares the tile kernels of its twin in float: they
// would be most of what a call compiles. See c/pipelines.hpp for the exception.
template <class P> constexpr Kernels<typename P::Real> tile_kernels() {
  using Real = typename P::Real;
  constexpr bool strided = P::strided && is_tuned;
  using Tiled =
      std::conditional_t<strided || (P::has_any_floats && P::backward), P, Retyped<P, float>>;
  using Shared = typename WrittenAs<Tiled>::Type;
  Kernels<Real> kernels{};
  kernels.phases = P::phases;
  kernels.surveys = P::surveys;
  kernels.row_kind = kind_of_rows<P>(), kernels.row_widths = P::row_widths;
  kernels.block_lanes = Block<Real>::lanes, kernels.writes_columns = Shared::has_channels;
  if constexpr (is_tuned && P::has_channels) {
    kernels.spread = &spread<Real>, kernels.add_channels = &add_channels<Real>;
    kernels.walk_channels = &walk<ChannelsLast<Real>, Real>;
  }
  if constexpr (is_tuned) {
    kernels.transpose[0] = &transpose_words<false, Real>;
    kernels.transpose[1] = &transpose_words<true, Real>;
  }
  kernels.drops_values = P::centred != Shared::centred;
  kernels.reset = &reset<Real>;
  kernels.estimate_stats = &estimate_stats<Real>;
  kernels.widened = !std::is_same_v<Tiled, P>;
  if constexpr (!std::is_same_v<Retyped<P, float>, P>) {
    add_conversions<float16>(kernels);
    add_conversions<bfloat16>(kernels);
  }
  add_sums<MeasureOf<Tiled>, MeasureOf<Shared>, strided>(kernels);
  if constexpr (P::phases > 0) {
    kernels.write_buffered = &write_buffered<Real>;
    kernels.write_along = &write_phase<Shared, Real>;
  } else if constexpr (P::writes) {
    kernels.write_along = &write_along<Shared, Real>;
    if constexpr (is_tuned && Shared::has_channels && (!P::sums_parameters || P::has_any_floats)) {
      kernels.write_channels = kernels.write_across = &write_columns<Shared, Real>;
    } else if constexpr (is_tuned) {
      kernels.write_across = &write_across<Shared, Real>;
    }
    if constexpr (strided && !P::has_channels && P::sums_parameters) {
      kernels.write_uniform_across = &write_folding<P, Real>;
    } else if constexpr (strided && !P::has_channels) {
      kernels.write_uniform_across = &write_across<P, Real, true>;
    }
  }
  if constexpr (P::backward) {
    kernels.adopt_saved_stats = &adopt_saved_stats<Real>;
    kernels.estimate_gradients = &estimate_gradients<Real>;
    add_sums<SumGradientsOf<Shared>, SumGradientsOf<Shared>, strided>(kernels);
    kernels.add_terms = &add_terms<Real>;
    kernels.add_runs = &add_runs<Real>;
    if constexpr (is_tuned && P::has_channels) {
      kernels.sum_runs = &sum_runs<typename P::Summed, strided, Real>;
      // Gradients of run-time types are optional, which spares their pipeline a kernel.
      using OnlyDx = std::conditional_t<P::has_any_floats, P, typename P::OnlyDx>;
      kernels.write_runs = &write_along<OnlyDx, Real>;
      kernels.sum_channels = &sum_channels<typename P::Summed, strided, Real>;
      kernels.write_channels = &write_columns<OnlyDx, Real>;
      kernels.walk_runs = &walk<ByRuns<Real>, Real>;
    }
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
  if constexpr (P::backward) {
    kernels.sum_gradients = &sum_gradients<typename P::Real>;
    kernels.move_partial = &move_partial<typename P::Real>;
    kernels.move_totals = &move_partial<double>;
    kernels.round_totals = &round_totals<typename P::Real>;
  }
  constexpr bool has_rows = !P::has_any_floats || P::backward;
  if constexpr (is_tuned && P::writes && has_rows) kernels.rows = &run_erased_rows<P>;
  if constexpr (is_tuned && P::writes && !P::has_any_floats) add_row_passes<P>(kernels);
  if constexpr (is_tuned && takes_heads<P>)
    kernels.heads = &run_heads<P>, kernels.walk_heads = &walk<Heads<typename P::Real>>;
  return kernels;
}

template <class P> inline constexpr Kernels<typename P::Real> kernels_of = make_kernels<P>();
#include "normkit/detail/simd/end_kernels.inc"
#endif
