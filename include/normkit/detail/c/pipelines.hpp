// The pipelines that serve every call from C. Their element types, sources and steps are chosen at
// run time, among the same ops as those of C++.
#ifndef NORMKIT_C_PIPELINES
#define NORMKIT_C_PIPELINES
#include "normkit/c.h"
#include "normkit/detail/call/forward.hpp"

NORMKIT_BEGIN_DETAIL
template <Shape Kind, bool Optional = true> using AnyInput = Tensor<const AnyFloat, Kind, Optional>;
template <Shape Kind> using AnyOutput = Tensor<AnyFloat, Kind, true>;

// LayerNorm shares the kernels of GroupNorm, and AVX-512 those of AVX2.
template <bool Centred> struct AnyNorm : Norm<float, Centred, Over::last_axes> {
  static constexpr bool has_channels = Centred, has_any_floats = true;
};

// A group that is not centred has coefficients with which the centred formulas change no bit.
template <template <class...> class Pipeline, class... Ops>
struct WrittenAs<Pipeline<AnyNorm<false>, Ops...>> {
  using Type = Pipeline<AnyNorm<true>, Ops...>;
};

using AnyAddend = AnyInput<Shape::broadcast>;
struct AnySource : Add<AnyInput<Shape::like_x, false>, AnyOutput<Shape::sum>, std::true_type,
                       AnyAddend, AnyAddend, AnyAddend> {
  Storage rounding;  // of the value that is normalized
};

// Most calls store their results at once. All others go through the buffer, a phase for each step.
// A SiLU alone, as in diffusion models, counts among the first.
struct MaybeSilu : StepOp {
  bool applies;
};
using DirectSink = Step<float, MaybeSilu, Store<AnyOutput<Shape::like_x>>>;

struct ListedStep {
  normkit_step_kind kind;
  union {
    AnyInput<Shape::broadcast, false> operand;
    Rope<float, AnyInput<Shape::table, false>, AnyInput<Shape::table, false>> rope;
  };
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

  template <class Visitor> void visit(Visitor& visitor, Pass pass) {
    if (is_direct()) return direct.visit(visitor, pass);
    for (int k = 0; k < count; ++k) {
      ListedStep& step = steps[k];
      pass = later(pass, 1);
      if (step.kind == NORMKIT_PLUS) visitor(step.operand, Plus::operand, pass);
      if (step.kind == NORMKIT_TIMES) visitor(step.operand, Times::operand, pass);
      if (step.kind == NORMKIT_TIMES_SILU) visitor(step.operand, TimesSilu::operand, pass);
      if (step.kind == NORMKIT_ROPE) step.rope.visit(visitor, pass);
    }
    switch (format) {
      case NORMKIT_I8: return int8.visit(visitor, pass);
      case NORMKIT_Q8_0: return q8_0.visit(visitor, pass);
      case NORMKIT_Q8_K: return q8_k.visit(visitor, pass);
      default: return direct.visit(visitor, later(pass, 1));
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
  template <class Real, Mode> static NORMKIT_INLINE ToBuffer<float> until_buffer(const Tile& tile) {
    return to_buffer<float, float>(tile);
  }
};

// All forms of each have the same layout in memory.
template <bool Centred = true, class Sink = ListedSink> using AnyForward =
    Forward<AnyNorm<Centred>, AnySource,
            Affine<float, AnyInput<Shape::parameter>, AnyInput<Shape::parameter>>, Sink>;

template <bool Centred = true> using AnyBackward = Backward<
    AnyNorm<Centred>,
    BackwardInputs<AnyInput<Shape::like_x, false>, AnyInput<Shape::like_x, false>,
                   AnyInput<Shape::parameter>>,
    InputGradient<AnyInput<Shape::like_x>, AnyOutput<Shape::like_x>, AnyOutput<Shape::like_x>>,
    ParameterGradients<AnyOutput<Shape::parameter>, AnyOutput<Shape::parameter>>>;
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/c/pipelines.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Out of line, or it would be most of every kernel.
template <class A>
NORMKIT_NOINLINE void form_sum(const AnySource& source, A at, float* to) noexcept {
  if (source.kept.is_kept) return at.load(AnyInput<Shape::like_x>{source.kept}).store(to);
  at.template rounded<float>(form(source, at), source.rounding).store(to);
}

template <class A> NORMKIT_HOT typename A::B read(const AnySource& source, A at) {
  if (NORMKIT_LIKELY(!source.residual.is_present())) return at.load(source.x);
  float lanes[std::size_t{A::B::lanes}];
  form_sum(source, at, lanes);
  return A::B::load(lanes);
}

template <class A>
NORMKIT_HOT typename A::B step_result(const MaybeSilu& step, const typename A::B& v, A) {
  return step.applies ? silu_of(v) : v;
}

template <class Op>
NORMKIT_HOT void run_in_buffer(const Op& op, Storage rounding, const Tile& tile) {
  run_lines<float, Mode::any>(
      Unchanged{}, Step<float, Op, ToBuffer<float>>{op, to_buffer<float, float>(tile), rounding},
      tile);
}

template <class Real> void drain(const ListedSink& sink, BackendIn<Real, Mode::any> backend,
                                 const Tile& tile, int phase) {
  if (phase > sink.count) {
    switch (sink.format) {
      case NORMKIT_I8: return drain(sink.int8, backend, tile, 1);
      case NORMKIT_Q8_0: return drain(sink.q8_0, backend, tile, 1);
      case NORMKIT_Q8_K: return drain(sink.q8_k, backend, tile, 1);
      default: return run_lines<Real, Mode::any>(Unchanged{}, sink.direct.next, tile);
    }
  }
  const ListedStep& step = sink.steps[phase - 1];
  using Values = decltype(step.operand);
  switch (step.kind) {
    case NORMKIT_PLUS:
      return run_in_buffer(WithOperand<Plus, Values>{{}, step.operand}, sink.rounding, tile);
    case NORMKIT_TIMES:
      return run_in_buffer(WithOperand<Times, Values>{{}, step.operand}, sink.rounding, tile);
    case NORMKIT_TIMES_SILU:
      return run_in_buffer(WithOperand<TimesSilu, Values>{{}, step.operand}, sink.rounding, tile);
    default: run_in_buffer(MaybeSilu{{}, step.kind == NORMKIT_SILU}, sink.rounding, tile);
  }
  if (step.kind == NORMKIT_ROPE)
    run_lines<Real, Mode::any>(step.rope, to_buffer<Real, Real>(tile), tile);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
