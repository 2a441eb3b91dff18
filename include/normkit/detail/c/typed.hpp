// The calls from C that models make most. Their rows go to the kernels that C++ would compile for
// them. Each costs the implementation about a second and 15 KB.
#pragma once

#include "normkit/detail/c/pipelines.hpp"

NORMKIT_BEGIN_DETAIL
// What a call has beside the norm. A quantizer's y is the only tensor of x's shape in another type.
enum class Fused { nothing, add, plus, times_silu, rope, int8, q8_0, q8_k, other };

constexpr int typed_key(bool centred, Storage x, Storage parameters, Fused fused) {
  return ((int(fused) * 3 + int(parameters)) * 3 + int(x)) * 2 + int{centred};
}

// The test for a weight would cost SiLU a sixth of its speed, so kernels with a step need one. With
// that test, a quantizer in fp32 shares most of the plain kernel.
constexpr bool may_lack_weight(Fused fused) { return fused <= Fused::add || fused >= Fused::int8; }

NORMKIT_INLINE bool is_stored_as(const Operand& operand, Storage storage) {
  return operand.layout == nullptr || operand.storage == storage;
}

NORMKIT_INLINE Fused fusion_in(const AnyForward<>& p) {
  const AnySource& source = p.source;
  const ListedSink& sink = p.sink;
  const Storage x = source.x.storage;
  const bool adds = source.residual.is_present(), quantizes = sink.format >= NORMKIT_I8;
  if (int{adds} + sink.count + int{quantizes} > 1) return Fused::other;
  if (quantizes) return static_cast<Fused>(int(Fused::int8) + sink.format - NORMKIT_I8);
  if (sink.direct.next.y.storage != x) return Fused::other;
  if (adds) {
    const bool is_usual = source.kept.is_present() && source.kept.storage == x &&
                          source.rounding == x && source.residual.storage == x &&
                          !source.bias.is_present() && !source.gate.is_present();
    return is_usual ? Fused::add : Fused::other;
  }
  if (sink.count == 0) return Fused::nothing;
  const ListedStep& step = sink.steps[0];
  if (step.kind == NORMKIT_PLUS && step.operand.storage == x) return Fused::plus;
  if (step.kind == NORMKIT_TIMES_SILU && step.operand.storage == x) return Fused::times_silu;
  const bool rotates =
      step.kind == NORMKIT_ROPE && step.rope.cos.storage == x && step.rope.sin.storage == x;
  return rotates ? Fused::rope : Fused::other;
}

// Each is -1 where the parameters differ in type, one is a gain, or one that is needed is absent.
NORMKIT_INLINE int typed_key(bool centred, const AnyForward<>& p) {
  const Operand& weight = p.affine.weight.values;
  const Storage parameters = weight.layout != nullptr ? weight.storage : p.source.x.storage;
  if (!is_stored_as(p.affine.bias, parameters) || (weight.repeats && weight.layout != nullptr))
    return -1;
  const Fused fused = fusion_in(p);
  if (weight.layout == nullptr && !may_lack_weight(fused)) return -1;
  return typed_key(centred, p.source.x.storage, parameters, fused);
}

inline int typed_key(bool centred, const AnyBackward<>& p) {
  const Operand& weight = p.weight.values;
  const Storage x = p.source.x.storage;
  const bool is_plain = weight.layout != nullptr && !weight.repeats && p.input.dx.is_present() &&
                        !p.input.addend.is_present() && !p.input.dresidual.is_present() &&
                        p.dy.storage == x && p.input.dx.storage == x &&
                        is_stored_as(p.parameters.dweight, weight.storage) &&
                        is_stored_as(p.parameters.dbias, weight.storage);
  return is_plain ? typed_key(centred, x, weight.storage, Fused::nothing) : -1;
}

template <class T, Shape Kind, bool IsGiven> NORMKIT_INLINE auto parameter_if(const Operand& any) {
  if constexpr (IsGiven) return Tensor<T, Kind, true>{any};
  if constexpr (!IsGiven) return none;
}

template <class T, Fused F> NORMKIT_INLINE auto typed_source(const AnySource& any) {
  using X = Tensor<const T, Shape::like_x>;
  if constexpr (F != Fused::add) {
    return Source<X>{{any.x}, none};
  } else {
    return Add<X, Tensor<T, Shape::sum>, std::true_type, Tensor<const T, Shape::broadcast>, Absent,
               Absent>{{{any.x}, {any.kept}}, {any.residual}, none, none, any.alpha};
  }
}

template <class T, Fused F>
NORMKIT_INLINE auto typed_sink(const ListedSink& any, [[maybe_unused]] Storage x) {
  using Y = Store<Tensor<T, Shape::like_x>>;
  if constexpr (F == Fused::plus || F == Fused::times_silu) {
    using Op = WithOperand<std::conditional_t<F == Fused::plus, Plus, TimesSilu>,
                           Tensor<const T, Shape::broadcast>>;
    return Step<T, Op, Y>{{{}, {any.steps[0].operand}}, {{any.direct.next.y}}, x};
  } else if constexpr (F == Fused::rope) {
    using Table = Tensor<const T, Shape::table>;
    const auto& rope = any.steps[0].rope;
    return Step<T, Rope<float, Table, Table>, Y>{
        rope_of<float>(Table{rope.cos}, Table{rope.sin}, rope.interleaved),
        {{any.direct.next.y}},
        x};
  } else {
    if constexpr (F <= Fused::add) return Y{{any.direct.next.y}};
    if constexpr (F == Fused::int8) return any.int8;
    if constexpr (F == Fused::q8_0) return any.q8_0;
    if constexpr (F == Fused::q8_k) return any.q8_k;
  }
}

// Models rotate narrow heads, and a 16-bit gate is bound by its arithmetic at any width. The loops
// for narrow rows are a third of a kernel.
struct NormInBatches : Norm<float, false, Over::last_axis> {
  static constexpr bool only_batches = true;
};

// T is the type of x, and W that of the parameters.
template <bool Centred, class T, class W, Fused F>
NORMKIT_INLINE auto typed(const AnyForward<>& any) {
  auto source = typed_source<T, F>(any.source);
  auto sink = typed_sink<T, F>(any.sink, any.source.x.storage);
  auto bias = parameter_if<const W, Shape::parameter, Centred>(any.affine.bias);
  using AffineOp = Affine<T, Tensor<const W, Shape::parameter, may_lack_weight(F)>, decltype(bias)>;
  const AffineOp affine{
      {{any.affine.weight.values}, any.affine.weight.offset}, bias, any.affine.rounding};
  using Kind = std::conditional_t<F == Fused::rope || (F == Fused::times_silu && is_half<T>),
                                  NormInBatches, Norm<float, Centred, Over::last_axis>>;
  return Forward<Kind, decltype(source), AffineOp, decltype(sink)>{blank, source, affine, sink};
}

template <bool Centred, class T, class W, Fused>
NORMKIT_INLINE auto typed(const AnyBackward<>& any) {
  using X = Tensor<const T, Shape::like_x>;
  auto dbias = parameter_if<W, Shape::parameter, Centred>(any.parameters.dbias);
  return Backward<Norm<float, Centred, Over::last_axis>,
                  BackwardInputs<X, X, Tensor<const W, Shape::parameter>>,
                  InputGradient<Absent, Tensor<T, Shape::like_x>, Absent>,
                  ParameterGradients<Tensor<W, Shape::parameter, true>, decltype(dbias)>>{
      blank,
      {{{any.source.x}, blank}, {any.dy}, {{any.weight.values}, any.weight.offset}},
      {blank, {any.input.dx}, blank, blank},
      {{any.parameters.dweight}, dbias}};
}

// Either all operands are present and the check folds, or those that are share one copy of it.
template <bool Folds> struct AnyDenseCheck : DenseCheck {
  using SkipsNone::operator();

  // An inherited one would be inlined too late for that.
  NORMKIT_INLINE AnyDenseCheck(const Geometry& geometry, bool requests, SeenOperand* seen)
      : DenseCheck(geometry, requests, seen) {}

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(Tensor<T, Kind, Optional>& tensor, const char*, Pass pass) {
    if constexpr (Folds) {
      add_any(tensor, kind_of<T, Kind>, pass);
    } else if (tensor.is_present()) {
      take(tensor, kind_of<T, Kind>, pass);
    }
  }
  NORMKIT_NOINLINE void take(Operand& operand, const OperandKind& kind, Pass pass) {
    add_any(operand, kind, pass);
  }
  NORMKIT_INLINE void add_any(Operand& operand, const OperandKind& kind, Pass pass) {
    add(operand, kind, operand.storage != Storage::wide ? 2 : kind.element_bytes, pass, true);
  }
};

struct TypedKernel {
  int key;
  RowKind row_kind;
  RowWidths row_widths;
  Index (*rows)(const void* any, const Job<float>&);
  Index (*typed_rows)(const void* typed, const Job<float>&);

  NORMKIT_INLINE Index operator()(const AnyForward<>& p, const Job<float>& job) const {
    return rows(&p, job);
  }
};

template <class P> NORMKIT_NOINLINE Index typed_rows(const void* p, const Job<float>& job) {
  return RowsOnThisCpu{true}(*static_cast<const P*>(p), job);  // after find_typed
}

// A pipeline lies in memory alike for all types. The compiler must not see the kernel's own.
template <class Any, bool Centred, Fused F>
NORMKIT_NOINLINE Index retyped_rows(const void* any, const Job<float>& job,
                                    decltype(TypedKernel::typed_rows) rows) {
  const auto p = typed<Centred, AnyFloat, AnyFloat, F>(*static_cast<const Any*>(any));
  return rows(&p, job);
}

template <class Any, bool Centred, class T, class W = T, Fused F = Fused::nothing>
constexpr TypedKernel typed_kernel() {
  using P = decltype(typed<Centred, T, W, F>(std::declval<Any>()));
  const auto rows = [](const void* any, const Job<float>& job) {
    return retyped_rows<Any, Centred, F>(any, job, opaque(&typed_rows<P>));
  };
  return {typed_key(Centred, storage_of<T>, storage_of<W>, F), kind_of_rows<P>(), P::row_widths,
          rows, &typed_rows<P>};
}

template <class T, class W = T, Fused F = Fused::nothing>
inline constexpr TypedKernel typed_rms = typed_kernel<AnyForward<>, false, T, W, F>();
template <class T, class W = T, Fused F = Fused::nothing>
inline constexpr TypedKernel typed_layer = typed_kernel<AnyForward<>, true, T, W, F>();

// docs/engines.md lists both.
inline constexpr TypedKernel typed_forwards[] = {
    typed_rms<float>,
    typed_layer<float>,
    typed_rms<bfloat16>,
    typed_layer<bfloat16>,
    typed_rms<float16>,
    typed_layer<float16>,
    typed_rms<bfloat16, float>,
    typed_rms<float16, float>,
    typed_layer<bfloat16, float>,
    typed_rms<float, float, Fused::add>,
    typed_rms<bfloat16, bfloat16, Fused::add>,
    typed_layer<float, float, Fused::add>,
    typed_rms<float, float, Fused::plus>,
    typed_rms<bfloat16, bfloat16, Fused::plus>,
    typed_rms<float, float, Fused::times_silu>,
    typed_rms<bfloat16, bfloat16, Fused::times_silu>,
    typed_rms<float, float, Fused::rope>,
    typed_rms<bfloat16, bfloat16, Fused::rope>,
    typed_rms<float, float, Fused::int8>,
    typed_rms<float, float, Fused::q8_0>,
    typed_rms<float, float, Fused::q8_k>,
    typed_rms<bfloat16, bfloat16, Fused::int8>,
    typed_rms<bfloat16, bfloat16, Fused::q8_0>,
};
inline constexpr TypedKernel typed_backwards[] = {
    typed_kernel<AnyBackward<>, true, float>(),
    typed_kernel<AnyBackward<>, false, float>(),
    typed_kernel<AnyBackward<>, true, bfloat16>(),
    typed_kernel<AnyBackward<>, false, bfloat16>(),
};

template <std::size_t Count>
NORMKIT_INLINE const TypedKernel* find_typed(const TypedKernel (&kernels)[Count], int key) {
  for (const TypedKernel& kernel : kernels) {
    if (kernel.key == key) return has_row_kernels() ? &kernel : nullptr;
  }
  return nullptr;
}
NORMKIT_END_DETAIL
