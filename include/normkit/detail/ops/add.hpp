// The source of nk::add: alpha * residual + gate * (x + bias).
#ifndef NORMKIT_OPS_ADD
#define NORMKIT_OPS_ADD
#include "normkit/detail/ops/source.hpp"
#include "normkit/fusions.hpp"

NORMKIT_BEGIN_DETAIL
template <class X, class Sum, class Rounds, class Residual, class Bias, class Gate> struct Add
    : Source<X, Sum, Rounds> {
  Residual residual;
  Bias bias;
  Gate gate;
  Alpha alpha;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    Source<X, Sum, Rounds>::visit(visitor);
    visitor(residual, "residual", Pass::measure);
    visitor(bias, "the bias of add", Pass::measure);
    visitor(gate, "gate", Pass::measure);
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const { alpha.check(geometry); }
};

template <class T, class X, class Residual, class Sum, class Bias, class Gate, class Rounds>
NORMKIT_INLINE auto source_of(const AddSource<X, Residual, Sum, Bias, Gate, Rounds>& given) {
  auto x = detail::x_of<T>(given.x);
  auto sum = detail::output<RealFor<T>, Shape::sum>(given.sum);
  auto residual = detail::input<RealFor<T>, Shape::broadcast>(given.residual);
  auto bias = detail::input<RealFor<T>, Shape::broadcast>(given.addend);
  auto gate = detail::input<RealFor<T>, Shape::broadcast>(given.multiplier);
  using Rounding = std::bool_constant<Rounds::value || !is_half<ElementOf<Sum>>>;
  return Add<decltype(x), decltype(sum), Rounding, decltype(residual), decltype(bias),
             decltype(gate)>{{x, sum}, residual, bias, gate, alpha_of(given.factor)};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/add.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class... Parts, class A> NORMKIT_HOT typename A::B form(const Add<Parts...>& add, A at) {
  typename A::B x = at.load(add.x);
  if constexpr (!is_none<decltype(add.bias)>) {
    if (add.bias.is_present()) x = x + at.load(add.bias);
  }
  if constexpr (!is_none<decltype(add.gate)>) {
    if (add.gate.is_present()) x = at.load(add.gate) * x;
  }
  if (add.residual.is_present())
    x = fma(A::B::broadcast(add.alpha.template as<typename A::Real>()), at.load(add.residual), x);
  return A::mode == Mode::any ? at.in_use(x) : x;  // a value that repeats fills all lanes
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
