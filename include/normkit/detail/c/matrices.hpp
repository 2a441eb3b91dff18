// What an engine passes for each token: matrices from normkit_rows, alone or with one of RMSNorm's
// usual fusions. Their ranks are constants here, so the checks fold to a few compares, as in C++.
#pragma once

#include "normkit/detail/c/arguments.hpp"
#include "normkit/detail/c/typed.hpp"

NORMKIT_BEGIN_DETAIL
// This and run_if_matrices return what run_dense does.
template <bool Centred, Fused F = Fused::nothing>
NORMKIT_INLINE Index run_matrices(const normkit_forward_args& args, const Layout& matrix,
                                  const Layout& row, const TypedKernel& kernel) {
  constexpr Family family = Centred ? Family::layer : Family::rms;
  const auto x = Storage(args.x.dtype);
  // It lies in memory as the kernel's own pipeline does. The compiler must not see that type.
  decltype(typed<Centred, AnyFloat, AnyFloat, F>(AnyForward<>{})) p;
  p.source.x = {operand_on(args.x, matrix)};
  if constexpr (F == Fused::add) {
    p.source.kept = {operand_on(args.add->sum, matrix)};
    p.source.residual = {operand_on(args.add->residual, matrix)};
    p.source.alpha = alpha_of(1);
  }
  p.affine.weight.values = {operand_on(args.weight, row)};
  p.affine.weight.offset = offset_if(args.one_plus_weight != 0);
  if constexpr (Centred) p.affine.bias = {operand_on(args.bias, row)};
  p.affine.rounding = args.round_before_weight != 0 ? x : Storage::wide;
  [[maybe_unused]] Layout other;
  if constexpr (F == Fused::q8_0) {
    other = line_layout(matrix.size / p.sink.run);
    p.sink.blocks = {operand_of(args.y.data, 0, &other)};
  } else {
    p.sink.last().y = {operand_on(args.y, matrix)};
  }
  if constexpr (F == Fused::plus || F == Fused::rope) p.sink.rounding = x;
  if constexpr (F == Fused::plus) p.sink.op.operand = {operand_on(args.steps->operand, matrix)};
  if constexpr (F == Fused::rope) {
    using Table = decltype(p.sink.op.cos);
    const normkit_step& step = *args.steps;
    other = dense_layout(2, step.cos.extents);
    p.sink.op = rope_of<float>(Table{operand_on(step.cos, other)},
                               Table{operand_on(step.sin, other)}, step.interleaved != 0);
  }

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

NORMKIT_INLINE bool is_matrix(const normkit_tensor& tensor, Index rows, Index width) {
  return tensor.rank == 2 && tensor.extents[0] == rows && tensor.extents[1] == width &&
         tensor.strides[0] == width && tensor.strides[1] == 1;
}

// Whether both are the same kind of matrix, if the second is one.
NORMKIT_NOINLINE inline bool is_like(const normkit_tensor& tensor, const normkit_tensor& matrix) {
  return tensor.dtype == matrix.dtype && is_matrix(tensor, matrix.extents[0], matrix.extents[1]);
}

// For a call that is not plain.
NORMKIT_INLINE Fused fusion_on_matrices(const normkit_forward_args& args) {
  if (args.y.dtype != args.x.dtype) {
    const bool is_alone = args.add == nullptr && args.step_count == 0;
    return is_alone && args.y.dtype == NORMKIT_Q8_0 ? Fused::q8_0 : Fused::other;
  }
  if (args.step_count == 0) {
    const normkit_add& add = *args.add;
    const bool is_plain = add.bias.data == nullptr && add.gate.data == nullptr && add.alpha == 0 &&
                          add.unrounded == 0 && is_like(add.residual, args.x) &&
                          is_like(add.sum, args.x);
    return is_plain ? Fused::add : Fused::other;
  }
  if (args.add != nullptr || args.step_count > 1 || args.steps == nullptr) return Fused::other;
  const normkit_step& step = *args.steps;
  if (step.kind == NORMKIT_ROPE) {
    const bool has_tables = step.cos.dtype == args.x.dtype && is_like(step.cos, step.cos) &&
                            is_like(step.sin, step.cos);
    return has_tables ? Fused::rope : Fused::other;
  }
  if (!is_like(step.operand, args.x)) return Fused::other;
  return step.kind == NORMKIT_PLUS         ? Fused::plus
         : step.kind == NORMKIT_TIMES_SILU ? Fused::times_silu
                                           : Fused::other;
}

NORMKIT_INLINE Index run_if_matrices(const normkit_forward_args& args) {
  const Index rows = args.x.extents[0], width = args.x.extents[1];
  Index size = 0;
  const bool has_shapes = is_matrix(args.x, rows, width) && is_matrix(args.y, rows, width) &&
                          is_matrix(args.weight, 1, width) && rows > 0 && width > 0 &&
                          !multiply_overflows(rows, width, size) && size < tuning::cached_elements;
  const bool centred = args.norm == NORMKIT_LAYER;
  const bool has_norm = centred
                            ? args.bias.dtype == args.weight.dtype && is_matrix(args.bias, 1, width)
                            : args.norm == NORMKIT_RMS && args.bias.data == nullptr;
  const bool has_more = args.scales != nullptr || args.mean != nullptr || args.rstd != nullptr ||
                        args.pool.run != nullptr ||
                        (args.first_axis | args.last_axis | args.groups | args.clamp_norm) != 0;
  if (NORMKIT_UNLIKELY(!has_shapes || !has_norm || has_more || !is_float(args.x.dtype) ||
                       !is_float(args.weight.dtype)))
    return -1;
  const bool is_plain = args.add == nullptr && args.step_count == 0 && args.y.dtype == args.x.dtype;
  const Fused fused = NORMKIT_LIKELY(is_plain) ? Fused::nothing
                      : centred                ? Fused::other
                                               : fusion_on_matrices(args);
  const TypedKernel* const kernel = find_typed(
      typed_forwards, typed_key(centred, Storage(args.x.dtype), Storage(args.weight.dtype), fused));
  if (NORMKIT_UNLIKELY(kernel == nullptr || !kernel->row_widths.include(width))) return -1;
  const Layout matrix = dense_layout(2, args.x.extents), row = line_layout(width);
  if (NORMKIT_LIKELY(is_plain))
    return centred ? run_matrices<true>(args, matrix, row, *kernel)
                   : run_matrices<false>(args, matrix, row, *kernel);
  if (fused == Fused::add) return run_matrices<false, Fused::add>(args, matrix, row, *kernel);
  if (fused == Fused::rope) return run_matrices<false, Fused::rope>(args, matrix, row, *kernel);
  if (fused == Fused::q8_0) return run_matrices<false, Fused::q8_0>(args, matrix, row, *kernel);
  return run_matrices<false, Fused::plus>(args, matrix, row, *kernel);  // times_silu lies alike
}
NORMKIT_END_DETAIL
