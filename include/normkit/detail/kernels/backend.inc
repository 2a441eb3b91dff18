// All kernels of one backend, and their table. Included once in each backend's namespace, which
// supplies Math, Memory and `is_tuned`.

// Each file builds on those before it.
// clang-format off
#include "normkit/detail/simd/block.inc"
#include "normkit/detail/kernels/formulas.inc"
#include "normkit/detail/kernels/statistics.inc"
#include "normkit/detail/kernels/totals.inc"
#include "normkit/detail/kernels/quantize.inc"
#include "normkit/detail/kernels/row_parts.inc"
#include "normkit/detail/kernels/forward_rows.inc"
#include "normkit/detail/kernels/backward_rows.inc"
#include "normkit/detail/kernels/row_loops.inc"
#include "normkit/detail/kernels/tile_parts.inc"
#include "normkit/detail/kernels/tiles.inc"
// clang-format on

// Tensors of type Real need no conversion, and keep null entries.
template <class T, class Real> constexpr void add_conversions(Kernels<Real>& kernels, int which) {
  if constexpr (is_half<T>) {
    kernels.widen[which] = &widen_line<Real, T>;
    kernels.narrow[which] = &narrow_line<Real, T>;
  }
}

template <class S> constexpr Kernels<typename S::Real> make_kernels() {
  using Real = typename S::Real;
  using X = typename S::X;
  using Half = std::conditional_t<is_tuned && is_half<X> && S::source == Source::plain, X, void>;
  using Step = std::conditional_t<S::backward, BackwardStep<Real, S::centred, Half>,
                                  ForwardStep<Real, S::centred, Half, X>>;
  Kernels<Real> kernels{};
  if constexpr (is_tuned) kernels.rows = &RowKernel<S>::run;
  kernels.open = &open_groups<Real, S::backward>;
  kernels.settle = &settle_groups<Real, S::centred, S::backward>;
  kernels.measure_along = &measure_tile<Real, S::centred, S::backward, Half, false>;
  kernels.measure_across = &measure_tile<Real, S::centred, S::backward, Half, true>;
  kernels.write_along = &write_tile<Real, Step, false>;
  kernels.write_across = &write_tile<Real, Step, true>;
  kernels.end_streaming = &end_streaming<Real>;
  kernels.add_lines = &add_lines<Real>;
  kernels.sum_blocks = &reduce_blocks<Reduction::sum, Real>;
  add_conversions<typename S::X>(kernels, role::x);
  add_conversions<typename S::Other>(kernels, role::other);
  add_conversions<typename S::Addend>(kernels, role::addend);
  add_conversions<typename S::Out>(kernels, role::out);
  add_conversions<typename S::Side>(kernels, role::side);
  add_conversions<typename S::Weight>(kernels, role::weight);
  add_conversions<typename S::Bias>(kernels, role::bias);
  add_conversions<typename S::Dweight>(kernels, role::dweight);
  add_conversions<typename S::Dbias>(kernels, role::dbias);
  if constexpr (!std::is_void_v<Half>) {
    kernels.halves = 1U << role::x |
                     (std::is_same_v<typename S::Other, X> ? 1U << role::other : 0) |
                     (std::is_same_v<typename S::Out, X> ? 1U << role::out : 0);
  }
  if constexpr (S::source != Source::plain) {
    kernels.combine = &combine_tile<Real, S::source, typename S::Side>;
  }
  if constexpr (S::backward) {
    kernels.move_to_totals = &move_to_totals<Real>;
    kernels.move_totals = &move_to_totals<double>;
    kernels.round_totals = &round_totals<Real>;
  }
  if constexpr (S::sink == Sink::int8) {
    kernels.peak = &peak_of<float>;
    kernels.quantize = &quantize_int8<float>;
  } else if constexpr (S::sink == Sink::q8_0) {
    kernels.quantize = &quantize_q8_0<float>;
  }
  return kernels;
}

template <class S> inline constexpr Kernels<typename S::Real> kernel_table = make_kernels<S>();
