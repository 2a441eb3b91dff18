// The backward's pipeline and its arithmetic.
#ifndef NORMKIT_ROWS_BACKWARD
#define NORMKIT_ROWS_BACKWARD
#include "normkit/detail/ops/gradients.hpp"
#include "normkit/detail/rows/forward.hpp"

NORMKIT_BEGIN_DETAIL
// What the sums of a backward read.
template <class X, class Dy, class WeightValues> struct BackwardInputs {
  static constexpr bool weighs = !is_none<WeightValues>;

  Source<X> source;
  Dy dy;
  Weight<WeightValues> weight;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    source.visit(visitor);
    visitor(dy, "dy", Pass::sum_gradients);
    weight.visit(visitor, Pass::sum_gradients);
  }
};

using NoGradients = ParameterGradients<Absent, Absent>;

template <class Kind, class Inputs, class InputOp, class ParameterOp> struct Backward : Kind,
                                                                                        Inputs {
  using Summed = Inputs;
  static constexpr bool backward = true;
  static constexpr int phases = 0;
  static constexpr bool surveys = false, uses_stash = false;
  static constexpr RowWidths row_widths{};
  static constexpr bool sums_parameters = !std::is_same_v<ParameterOp, NoGradients>;
  static constexpr bool writes =
      !is_none<decltype(InputOp::dx)> || !is_none<decltype(InputOp::dresidual)> || sums_parameters;

  InputOp input;
  ParameterOp parameters;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    Inputs::visit(visitor);
    input.visit(visitor);
    parameters.visit(visitor);
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const { input.check(geometry); }
  NORMKIT_INLINE const auto& main_output() const { return input.dx; }
  const Operand& key() const { return this->source.x; }

  using OnlyParameters = Backward<Kind, Inputs, InputGradient<Absent, Absent, Absent>, ParameterOp>;
  using OnlyDx = Backward<Kind, Inputs, InputOp, NoGradients>;  // the start of this one in memory
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/backward.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// dy to g.
template <bool Weighs, class Group, class A>
NORMKIT_HOT typename A::B gradient_at_n(typename A::B dy, const typename A::B& weight,
                                        const Group& group, A at) {
  if constexpr (A::mode == Mode::any && !is_plain<Group>) dy = dy * group(coefficient::gain, at.i);
  if constexpr (Weighs) dy = dy * weight;
  return dy;
}

template <class RealType, bool Centred, class Inputs> struct SumGradients {
  using Real = RealType;
  using Input = Inputs;
  static constexpr bool centred = Centred;
  static constexpr Pass pass = Pass::sum_gradients;

  template <class Group, class A> static NORMKIT_HOT void add(const Inputs& in, const Group& group,
                                                              A at, Block<Real>& products,
                                                              Block<Real>& values) {
    Block<Real> g =
        gradient_at_n<Inputs::weighs>(at.load(in.dy), weight_at(in.weight, at), group, at);
    products = fma(g, normalized<Centred>(at.load(in.source.x), group, at), products);
    if constexpr (Centred) values = values + g;
  }
};

template <class P> using SumGradientsOf =
    SumGradients<typename P::Real, P::centred, typename P::Summed>;

// One block of dx, whose terms join those of the parameters' gradients.
template <class P, class Group, class A, class B>
NORMKIT_HOT void write_block(const P& p, const Group& group, A at, const B& weight, B& dweight,
                             B& dbias) {
  constexpr bool is_any_group = A::mode == Mode::any && !is_plain<Group>;
  B dy = at.load(p.dy).in_registers();
  B n = normalized<P::centred>(at.load(p.source.x), group, at);
  B g = gradient_at_n<P::weighs>(dy, weight, group, at);
  if constexpr (P::centred) g = g - group(coefficient::gradient_mean, at.i);
  dweight = fma(dy, n, dweight);
  dbias = dy + dbias;
  store_dx(p.input, fma(n, group(coefficient::minus_projection, at.i), g),
           group(is_any_group ? coefficient::factor : coefficient::slope, at.i), at);
}

// One block of a line, or of several rows, which then load and store the parameters once.
template <class Kind, class... Ops, class Group, class A>
NORMKIT_HOT void write(const Backward<Kind, Ops...>& p, const Group& group, A at) {
  auto dweight = sum_so_far(p.parameters.dweight, at), dbias = sum_so_far(p.parameters.dbias, at);
  write_block(p, group, at, weight_at(p.weight, at), dweight, dbias);
  store_sum(p.parameters.dweight, dweight, at);
  store_sum(p.parameters.dbias, dbias, at);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
