// The pipelines that serve every call from C. Their element types, sources and steps are chosen at
// run time, among the same ops as those of C++. The forward's kernels are those of its twin in
// float. A backward's read each type themselves, as copies would change the order of its sums.
#ifndef NORMKIT_C_PIPELINES
#define NORMKIT_C_PIPELINES
#include "normkit/c.h"
#include "normkit/detail/call/forward.hpp"

NORMKIT_BEGIN_DETAIL
template <Shape Kind, bool Optional = true> using AnyInput = Tensor<const AnyFloat, Kind, Optional>;
template <Shape Kind> using AnyOutput = Tensor<AnyFloat, Kind, true>;

// LayerNorm shares the kernels of GroupNorm, and AVX-512 those of AVX2.
template <class Float, class Centred> struct AnyNorm
    : Norm<float, Centred::value, Over::last_axis> {
  static constexpr bool has_channels = Centred::value, has_any_floats = is_any<Float>;
};

// A group that is not centred has coefficients with which the centred formulas change no bit.
template <template <class...> class Pipeline, class Float, class... Ops>
struct WrittenAs<Pipeline<AnyNorm<Float, std::false_type>, Ops...>> {
  using Type = Pipeline<AnyNorm<Float, std::true_type>, Ops...>;
};

template <class Float, class Addend = Tensor<const Float, Shape::broadcast, true>> struct MaybeAdd
    : Add<Tensor<const Float, Shape::like_x>, Tensor<Float, Shape::sum, true>, std::true_type,
          Addend, Addend, Addend> {
  Storage rounding;  // of the value that is normalized
};
using AnySource = MaybeAdd<AnyFloat>;

// Most calls store their results at once. All others go through the buffer, a phase for each step.
// A SiLU alone, as in diffusion models, counts among the first.
struct MaybeSilu : StepOp {
  bool applies;
};
using DirectSink = Step<float, MaybeSilu, Store<Tensor<AnyFloat, Shape::like_x>>>;

struct ListedStep {
  normkit_step_kind kind;
  union {
    AnyInput<Shape::broadcast, false> operand;
    Rope<float, AnyInput<Shape::table, false>, AnyInput<Shape::table, false>> rope;
  };

  bool has_operand() const { return kind != NORMKIT_SILU && kind != NORMKIT_ROPE; }
  const char* operand_name() const {
    if (kind == NORMKIT_PLUS) return Plus::operand;
    return kind == NORMKIT_TIMES ? Times::operand : TimesSilu::operand;
  }
};

// One that works block by block. Of a rope, that is only the rounding of its input.
struct AnyStep : WithOperand<Plus, Tensor<const float, Shape::broadcast, true>> {
  normkit_step_kind kind;
};

struct ListedSink {
  static constexpr int phases = 1;
  static constexpr bool surveys = false, pulls = false;

  DirectSink direct;  // first, so that its pipeline is the start of this one's
  normkit_dtype format;
  int count;
  Storage rounding;  // of each step's input
  union {
    QuantizeInt8<float> int8;
    QuantizeBlocks<BlockQ8_0> q8_0;
    QuantizeBlocks<BlockQ8_K> q8_k;
  };
  ListedStep steps[NORMKIT_MAX_STEPS];

  NORMKIT_INLINE bool is_direct() const {
    return format < NORMKIT_I8 && count == int{direct.op.applies};
  }
  // The last step stores y itself, unless it needs its line.
  NORMKIT_INLINE int last_phase() const {
    return count + int{format >= NORMKIT_I8 || steps[count - 1].kind == NORMKIT_ROPE};
  }

  template <class Visitor> void visit(Visitor& visitor, Pass pass) {
    if (is_direct()) return direct.visit(visitor, pass);
    for (int k = 0; k < count; ++k) {
      ListedStep& step = steps[k];
      pass = later(pass, 1);
      if (step.has_operand()) visitor(step.operand, step.operand_name(), pass);
      if (step.kind == NORMKIT_ROPE) step.rope.visit(visitor, pass);
    }
    switch (format) {
      case NORMKIT_I8: return int8.visit(visitor, pass);
      case NORMKIT_Q8_0: return q8_0.visit(visitor, pass);
      case NORMKIT_Q8_K: return q8_k.visit(visitor, pass);
      default: return direct.visit(visitor, later(pass, last_phase() - count));
    }
  }
  void check(const Geometry& geometry) const {
    for (int k = 0; k < count; ++k) {
      if (steps[k].kind == NORMKIT_ROPE) steps[k].rope.check(geometry);
    }
    if (format == NORMKIT_I8) int8.check(geometry);
    if (format == NORMKIT_Q8_0) q8_0.check(geometry);
    if (format == NORMKIT_Q8_K) q8_k.check(geometry);
  }
  // As a direct sink, so that both have one kernel.
  template <class Real, Mode> static NORMKIT_INLINE auto until_buffer(const Tile& tile) {
    return Retyped<DirectSink, float>{{{}, false}, to_buffer<float, float>(tile), Storage::wide};
  }
};

// All forms of each have the same layout in memory.
template <bool Centred = true, class Sink = ListedSink> using AnyForward =
    Forward<AnyNorm<AnyFloat, std::bool_constant<Centred>>, AnySource,
            Affine<float, AnyInput<Shape::parameter>, AnyInput<Shape::parameter>>, Sink>;

// To a share and back, with one copy of its many operands' code.
NORMKIT_NOINLINE inline void move_on(AnyForward<>& p, Index lines) { move_on<true>(p, lines); }

template <bool Centred = true> using AnyBackward = Backward<
    AnyNorm<AnyFloat, std::bool_constant<Centred>>,
    BackwardInputs<AnyInput<Shape::like_x, false>, AnyInput<Shape::like_x, false>,
                   AnyInput<Shape::parameter>>,
    InputGradient<AnyInput<Shape::like_x>, AnyOutput<Shape::like_x>, AnyOutput<Shape::like_x>>,
    ParameterGradients<AnyOutput<Shape::parameter>, AnyOutput<Shape::parameter>>>;
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/c/pipelines.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class A> NORMKIT_HOT typename A::B read(const MaybeAdd<float>& source, A at) {
  if (NORMKIT_LIKELY(!source.residual.is_present())) return at.load(source.x);
  if (source.kept.is_kept) return at.load(source.kept);
  return at.template rounded<float>(form(source, at), source.rounding);
}

template <class A>
NORMKIT_HOT typename A::B step_result(const MaybeSilu& step, const typename A::B& v, A) {
  return step.applies ? silu_of(v) : v;
}

template <class A>
NORMKIT_HOT typename A::B step_result(const AnyStep& step, const typename A::B& v, A at) {
  using Values = Tensor<const float, Shape::broadcast>;
  const Values operand{step.operand};
  switch (step.kind) {
    case NORMKIT_PLUS: return step_result(WithOperand<Plus, Values>{{}, operand}, v, at);
    case NORMKIT_TIMES: return step_result(WithOperand<Times, Values>{{}, operand}, v, at);
    case NORMKIT_TIMES_SILU: return step_result(WithOperand<TimesSilu, Values>{{}, operand}, v, at);
    default: return step_result(MaybeSilu{{}, step.kind == NORMKIT_SILU}, v, at);
  }
}

template <class Real> void drain(const ListedSink& sink, BackendIn<Real, Mode::any> backend,
                                 const Tile& tile, int phase) {
  const bool is_step = phase <= sink.count;
  if (!is_step && sink.format == NORMKIT_I8) return drain(sink.int8, backend, tile, 1);
  if (!is_step && sink.format == NORMKIT_Q8_0) return drain(sink.q8_0, backend, tile, 1);
  if (!is_step && sink.format == NORMKIT_Q8_K) return drain(sink.q8_k, backend, tile, 1);
  const ListedStep& step = sink.steps[lesser(phase, sink.count) - 1];
  Step<Real, AnyStep, ToBuffer<Real>> pass{
      {{}, step.kind}, to_buffer<Real, Real>(tile), is_step ? sink.rounding : Storage::wide};
  if (step.has_operand()) pass.op.operand = {step.operand};
  if (phase == sink.last_phase()) pass.next.y = {sink.direct.next.y};
  run_lines<Real, Mode::any>(Unchanged{}, pass, tile);
  if (is_step && step.kind == NORMKIT_ROPE)
    run_lines<Real, Mode::any>(step.rope, to_buffer<Real, Real>(tile), tile);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
