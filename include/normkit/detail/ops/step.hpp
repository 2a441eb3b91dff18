// A step changes the results on their way to the sink. With all that follows it, it is itself a
// sink.
//
// Its op has a `step_result` for one block. One that `needs_line` has a `run_line` instead, which
// pulls its inputs from a Line and puts its results into what follows. The line lies in the buffer,
// unless the op only `pulls` and the rows are narrow.
#ifndef NORMKIT_OPS_STEP
#define NORMKIT_OPS_STEP
#include "normkit/detail/ops/sink.hpp"
#include "normkit/steps.hpp"

NORMKIT_BEGIN_DETAIL
// The base of every step's op.
struct StepOp {
  static constexpr bool needs_line = false, pulls = false;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor&, Pass = Pass::write) {}
  NORMKIT_INLINE void check(const Geometry&) const {}
  // Where in its line an op that needs one may cut a block short.
  NORMKIT_INLINE Index cut() const { return 0; }
};

struct Unchanged : StepOp {};

template <class Name, class Values> struct WithOperand : StepOp {
  Values operand;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor, Pass pass) {
    visitor(operand, Name::operand, pass);
  }
};

template <class Real, class Name, class Held>
NORMKIT_INLINE auto step_of(const OperandStep<Name, Held>& given) {
  auto operand = detail::input<Real, Shape::broadcast>(given.operand);
  return WithOperand<Name, decltype(operand)>{blank, operand};
}

// On tiles, an op that needs its line takes two phases: one in the buffer, and one from there on.
template <class T, class Op, class Next> struct Step {
  static constexpr int own_phases = Op::needs_line ? 2 : 0, phases = own_phases + Next::phases;
  static constexpr bool surveys = Next::surveys;
  static constexpr bool pulls = Op::needs_line ? Op::pulls && Next::phases == 0 : Next::pulls;

  Op op;
  Next next;
  Storage rounding;  // of its input: that of T, which a tile kernel may not see

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor, Pass pass = Pass::write) {
    op.visit(visitor, later(pass, own_phases / 2));
    next.visit(visitor, later(pass, own_phases));
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const {
    op.check(geometry), next.check(geometry);
  }
  NORMKIT_INLINE const auto& line_step() const {
    if constexpr (Op::needs_line) return *this;
    if constexpr (!Op::needs_line) return next.line_step();
  }
  NORMKIT_INLINE auto& last() { return next.last(); }
  NORMKIT_INLINE const auto& last() const { return next.last(); }
  // Rows round nothing to Real, so one kernel fills their buffer for a step and for a quantizer.
  template <class Real, Mode M> NORMKIT_INLINE auto until_buffer(const Tile& tile) const {
    if constexpr (Op::needs_line && M == Mode::rows && std::is_same_v<T, Real>) {
      return to_buffer<Real, Real>(tile);
    } else if constexpr (Op::needs_line) {
      return Step<T, Unchanged, ToBuffer<Real>>{{}, to_buffer<Real, Real>(tile), rounding};
    } else {
      auto rest = next.template until_buffer<Real, M>(tile);
      return Step<T, Op, decltype(rest)>{op, rest, rounding};
    }
  }
};

template <class T, class Sink> NORMKIT_INLINE Sink with_steps(Absent, const Sink& sink) {
  return sink;
}
template <class T, class Sink, class First, class Rest>
NORMKIT_INLINE auto with_steps(const StepList<First, Rest>& steps, const Sink& sink) {
  auto op = step_of<RealFor<T>>(steps.first);
  auto next = detail::with_steps<T>(steps.rest, sink);
  return Step<T, decltype(op), decltype(next)>{op, next, storage_of<T>};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/step.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class A> NORMKIT_HOT typename A::B step_result(Unchanged, const typename A::B& v, A) {
  return v;
}

template <class T, class Op, class Next, class A>
NORMKIT_HOT void put(const Step<T, Op, Next>& step, const typename A::B& v, A at) {
  put(step.next, step_result(step.op, at.template rounded<T>(v, step.rounding), at), at);
}

// What the steps before one that needs its line make of v.
template <class T, class Op, class Next, class A>
NORMKIT_HOT typename A::B line_input(const Step<T, Op, Next>& step, const typename A::B& v, A at) {
  typename A::B input = at.template rounded<T>(v, step.rounding);
  if constexpr (Op::needs_line) return input;
  if constexpr (!Op::needs_line) return line_input(step.next, step_result(step.op, input, at), at);
}

// Part of one group. `values` are those in the buffer, or whatever else `pull` can load from. With
// a Count of Whole, neither its end nor its op cuts a block short.
template <class Real, Mode M, class Values = Real*, class Count = int> struct Line {
  static constexpr bool has_parts = !std::is_same_v<Count, Whole>;

  Values values;
  Index first, count, group;
};

template <class Real, class A> NORMKIT_HOT Block<Real> pull(const Real* values, A at) {
  return Block<Real>::load(values + at.i, at.count);
}

// Puts the values from i on as they are.
template <class Real, Mode M, class Values, class Count, class Next>
NORMKIT_HOT void pass_on(const Line<Real, M, Values, Count>& line, Index i, const Next& next) {
  for (; is_tuned && i + Block<Real>::lanes <= line.count; i += Block<Real>::lanes) {
    const At<Real, M, may_split<Values>> at{i, {}, Streaming::try_widest};
    put(next, pull(line.values, at), at);
  }
  for (; line.has_parts && i < line.count; i = is_tuned ? line.count : i + Block<Real>::lanes) {
    const At<Real, M, may_split<Values>, int> rest{i, lanes_in<Real>(line.count - i)};
    put(next, pull(line.values, rest), rest);
  }
}

template <class Real, class Next, Mode M>
NORMKIT_HOT void run_line(Unchanged, const Line<Real, M>& line, const Next& next) {
  pass_on(line, 0, next);
}

// Ops on lines align nothing, so their output streams only if it has no seams, and they cut no
// block.
template <class Real, class Op, class Next>
NORMKIT_HOT void limit_streaming(const Op& op, Next& next) {
  auto& y = next.last().y;
  if (!y.is_seamless() || op.cut() % Block<Real>::lanes != 0) y.stores = Stores::cached;
}

template <class Real, Mode M, class Op, class Next>
NORMKIT_NOINLINE void run_lines(const Op& given_op, const Next& given_next, const Tile& given) {
  Op op = given_op;
  Next next = given_next;
  limit_streaming<Real>(op, next);
  const Tile tile = given;
  Real* values = in_buffer<Real, Real>(tile);
  for (Index k = 0; k < tile.lines; ++k, values += tile.pitch, move_on(op, 1), move_on(next, 1))
    run_line(op, Line<Real, M>{values, tile.first_element, tile.lanes, tile.groups[k]}, next);
}

// Rows go through all phases at once.
template <class T, class Op, class Next, class Real, Mode M>
NORMKIT_HOT void drain(const Step<T, Op, Next>& step, BackendIn<Real, M> backend, const Tile& tile,
                       int phase) {
  if constexpr (Op::needs_line && M == Mode::rows) {
    run_lines<Real, M>(step.op, step.next.template until_buffer<Real, M>(tile), tile);
  } else if constexpr (Op::needs_line) {
    if (phase == 1) return run_lines<Real, M>(step.op, to_buffer<Real, Real>(tile), tile);
    if (phase == 2)
      return run_lines<Real, M>(Unchanged{}, step.next.template until_buffer<Real, M>(tile), tile);
  }
  if constexpr (Next::phases > 0) drain(step.next, backend, tile, phase - step.own_phases);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
