// What an engine passes for each token: matrices from normkit_rows, alone or with RMSNorm's
// residual add. Their ranks are constants here, so the checks fold to a few compares, as in C++.
#pragma once

#include "normkit/detail/c/arguments.hpp"
#include "normkit/detail/c/typed.hpp"

NORMKIT_BEGIN_DETAIL
// This and run_if_matrices return what run_dense does.
template <bool Centred, Fused F = Fused::nothing>
NORMKIT_INLINE Index run_matrices(const normkit_forward_args& args, const TypedKernel& kernel) {
  constexpr Family family = Centred ? Family::layer : Family::rms;
  const Layout matrix = dense_layout(2, args.x.extents), row = line_layout(matrix.extent[1]);
  // It lies in memory as the kernel's own pipeline does. The compiler must not see that type.
  decltype(typed<Centred, AnyFloat, AnyFloat, F>(AnyForward<>{})) p;
  p.source.x = {operand_on(args.x, matrix)};
  if constexpr (F == Fused::add) {
    p.source.kept = {operand_on(args.add->sum, matrix)};
    p.source.residual = {operand_on(args.add->residual, matrix)};
    p.source.alpha = alpha_of(1);
  }
  p.affine.weight.values = {operand_on(args.weight, row)};
  p.affine.weight.one_plus = args.one_plus_weight != 0;
  if constexpr (Centred) p.affine.bias = {operand_on(args.bias, row)};
  p.affine.rounding = args.round_before_weight != 0 ? p.source.x.storage : Storage::wide;
  p.sink.y = {operand_on(args.y, matrix)};

  const Settings settings{args.epsilon, -1, -1, 0, false, false, false};
  Extras<float, false> extras{};
  read_share(name_of(family, false), args, extras.executor);
  Geometry geometry{};
  if (!is_dense<false, AnyDenseCheck<true>>(family, p, extras, settings, geometry)) return -1;
  Job<float> job = extras.job(family, settings, geometry);
  return run_dense<true>(p, extras.executor, job, [&](const auto& share, const Job<float>& rows) {
    return opaque(&kernel)->typed_rows(&share, rows);
  });
}

NORMKIT_INLINE bool is_matrix(const normkit_tensor& tensor, normkit_dtype dtype, Index rows,
                              Index width) {
  return tensor.dtype == dtype && tensor.rank == 2 && tensor.extents[0] == rows &&
         tensor.extents[1] == width && tensor.strides[0] == width && tensor.strides[1] == 1;
}

NORMKIT_INLINE bool is_plain_add(const normkit_add& add, normkit_dtype dtype, Index rows,
                                 Index width) {
  return add.bias.data == nullptr && add.gate.data == nullptr && add.alpha == 0 &&
         add.unrounded == 0 && is_matrix(add.residual, dtype, rows, width) &&
         is_matrix(add.sum, dtype, rows, width);
}

NORMKIT_INLINE Index run_if_matrices(const normkit_forward_args& args) {
  const Index rows = args.x.extents[0], width = args.x.extents[1];
  const normkit_dtype x = args.x.dtype, w = args.weight.dtype;
  Index size = 0;
  const bool has_shapes = is_matrix(args.x, x, rows, width) && is_matrix(args.y, x, rows, width) &&
                          is_matrix(args.weight, w, 1, width) && rows > 0 && width > 0 &&
                          !multiply_overflows(rows, width, size) && size < tuning::cached_elements;
  const bool has_norm = args.norm == NORMKIT_RMS
                            ? args.bias.data == nullptr
                            : args.norm == NORMKIT_LAYER && is_matrix(args.bias, w, 1, width);
  const bool has_more = args.step_count != 0 || args.scales != nullptr || args.mean != nullptr ||
                        args.rstd != nullptr || args.pool.run != nullptr ||
                        (args.first_axis | args.last_axis | args.groups | args.clamp_norm) != 0;
  if (NORMKIT_UNLIKELY(!has_shapes || !has_norm || has_more || !is_float(x) || !is_float(w)))
    return -1;
  const bool centred = args.norm == NORMKIT_LAYER, adds = args.add != nullptr;
  if (adds && (centred || !is_plain_add(*args.add, x, rows, width))) return -1;
  const TypedKernel* const kernel =
      find_typed(typed_forwards,
                 typed_key(centred, Storage(x), Storage(w), adds ? Fused::add : Fused::nothing));
  if (NORMKIT_UNLIKELY(kernel == nullptr)) return -1;
  if (adds) return run_matrices<false, Fused::add>(args, *kernel);
  return centred ? run_matrices<true>(args, *kernel) : run_matrices<false>(args, *kernel);
}
NORMKIT_END_DETAIL
