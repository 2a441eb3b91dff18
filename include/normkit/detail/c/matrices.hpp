// What an engine passes for each token: matrices from normkit_rows, alone or with one of RMSNorm's
// usual fusions. Their ranks are constants here, so the checks fold to a few compares, as in C++.
#pragma once

#include <new>

#include "normkit/detail/c/arguments.hpp"
#include "normkit/detail/c/typed.hpp"

NORMKIT_BEGIN_DETAIL
// A typed kernel reads a layout only to learn whether an optional tensor is present, and no storage
// but that of x. A call then need not store its layouts, and one store sets an operand's flags.
struct ForgetDescriptions : SkipsNone {
  using SkipsNone::operator();
  static constexpr Layout of_any{};

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    tensor.layout = Optional ? &of_any : nullptr, tensor.storage = Storage::wide;
  }
};

struct Matrices {
  static constexpr std::size_t most_bytes = 8 * sizeof(Operand);  // of a pipeline

  Index rows, width;
  Storage x, parameters;
  Index share, first;  // this call's, and its first row
  void* pipeline;
};

// Makes the pipeline, unless the call is not dense after all.
template <bool Centred, Fused F = Fused::nothing>
NORMKIT_INLINE bool read_matrices(const normkit_forward_args& args, Matrices call) {
  const Index extents[] = {call.rows, call.width};
  const Layout matrix = dense_layout(2, extents), row = line_layout(call.width);
  const Storage x = call.x;
  constexpr Family family = Centred ? Family::layer : Family::rms;
  // It lies in memory as the kernel's own pipeline does. The compiler must not see that type.
  decltype(typed<Centred, AnyFloat, AnyFloat, F>(AnyForward<>{})) p;
  p.source.x = {operand_on(args.x.data, matrix, x)};
  if constexpr (F == Fused::add) {
    p.source.kept = {operand_on(args.add->sum.data, matrix, x)};
    p.source.residual = {operand_on(args.add->residual.data, matrix, x)};
    p.source.alpha = alpha_of(1);
  }
  p.affine.weight.values = {operand_on(args.weight.data, row, call.parameters)};
  p.affine.weight.offset = offset_if(args.one_plus_weight != 0);
  if constexpr (Centred) p.affine.bias = {operand_on(args.bias.data, row, call.parameters)};
  p.affine.rounding = args.round_before_weight != 0 ? x : Storage::wide;
  [[maybe_unused]] Layout other;
  if constexpr (F == Fused::q8_0) {
    other = line_layout(matrix.size / p.sink.run);
    p.sink.blocks = {operand_of(args.y.data, 0, &other)};
  } else {
    p.sink.last().y = {operand_on(args.y.data, matrix, x)};
  }
  if constexpr (F == Fused::plus || F == Fused::rope) p.sink.rounding = x;
  if constexpr (F == Fused::plus)
    p.sink.op.operand = {operand_on(args.steps->operand.data, matrix, x)};
  if constexpr (F == Fused::rope) {
    using Table = decltype(p.sink.op.cos);
    const normkit_step& step = *args.steps;
    other = dense_layout(2, step.cos.extents);
    p.sink.op = rope_of<float>(Table{operand_on(step.cos.data, other, x)},
                               Table{operand_on(step.sin.data, other, x)}, step.interleaved != 0);
  }

  Extras<float> extras;
  extras.ask_nothing();
  extras.executor.share = call.share;
  Geometry geometry{};
  if (!is_dense<false, AnyDenseCheck<true>>(family, p, extras, over_axes<-1, -1>(args.epsilon),
                                            geometry))
    return false;
  if (NORMKIT_UNLIKELY(call.first > 0)) move_on(p, call.first);
  const ForgetDescriptions forget;
  p.visit(forget), p.source.x.storage = x;
  static_assert(sizeof p <= Matrices::most_bytes);
  new (call.pipeline) auto(p);
  return true;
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

NORMKIT_INLINE bool is_small(Index count) {
  return NORMKIT_LIKELY(count > 0 && count < tuning::cached_elements);
}

// Returns what run_dense does.
NORMKIT_INLINE Index run_if_matrices(const normkit_forward_args& args) {
  const Index rows = args.x.extents[0], width = args.x.extents[1];
  if (NORMKIT_UNLIKELY(!is_small(rows) || !is_small(width) || !is_small(rows * width) ||
                       !is_matrix(args.x, rows, width) || !is_matrix(args.weight, 1, width) ||
                       !is_matrix(args.y, rows, width) || !is_float(args.x.dtype) ||
                       !is_float(args.weight.dtype)))
    return -1;
  const std::uint64_t others = address_of(args.scales) | address_of(args.mean) |
                               address_of(args.rstd) | std::uint64_t(args.groups) |
                               unsigned(args.first_axis | args.last_axis | args.clamp_norm);
  if (NORMKIT_UNLIKELY(others != 0 || args.pool.run != nullptr)) return -1;
  const bool centred = NORMKIT_UNLIKELY(args.norm != NORMKIT_RMS);
  if (centred ? args.norm != NORMKIT_LAYER || args.bias.dtype != args.weight.dtype ||
                    !is_matrix(args.bias, 1, width)
              : NORMKIT_UNLIKELY(args.bias.data != nullptr))
    return -1;
  const bool is_plain = args.add == nullptr && args.step_count == 0 && args.y.dtype == args.x.dtype;
  const Fused fused = NORMKIT_LIKELY(is_plain) ? Fused::nothing
                      : centred                ? Fused::other
                                               : fusion_on_matrices(args);
  const TypedKernel* const kernel = find_typed(
      typed_forwards, typed_key(centred, Storage(args.x.dtype), Storage(args.weight.dtype), fused));
  if (NORMKIT_UNLIKELY(kernel == nullptr || !kernel->row_widths.include(width))) return -1;

  const Family family = centred ? Family::layer : Family::rms;
  Extras<float> extras;
  extras.ask_nothing();
  read_share(name_of(family, false), args, extras.executor);
  const GroupRange share = extras.executor.share_of(rows);
  alignas(Operand) unsigned char room[Matrices::most_bytes];
  const Matrices call{rows,
                      width,
                      Storage(args.x.dtype),
                      Storage(args.weight.dtype),
                      extras.executor.share,
                      share.first,
                      opaque(+room)};
  const bool dense = NORMKIT_UNLIKELY(centred)  ? read_matrices<true>(args, call)
                     : NORMKIT_LIKELY(is_plain) ? read_matrices<false>(args, call)
                     : fused == Fused::add      ? read_matrices<false, Fused::add>(args, call)
                     : fused == Fused::rope     ? read_matrices<false, Fused::rope>(args, call)
                     : fused == Fused::q8_0
                         ? read_matrices<false, Fused::q8_0>(args, call)
                         : read_matrices<false, Fused::plus>(args, call);  // times_silu lies alike
  if (NORMKIT_UNLIKELY(!dense)) return -1;
  if (share.count == 0) return finished;
  const Geometry geometry{nullptr, nullptr, 1, 1, 0, rows, width};
  Room<Job<float>> for_job;
  Job<float>& job = for_job.keep(extras.job(family, over_axes<-1, -1>(args.epsilon), geometry));
  job.groups = share;
  return run_dense<false>(call.pipeline, extras.executor, job, opaque(kernel)->typed_rows);
}
NORMKIT_END_DETAIL
