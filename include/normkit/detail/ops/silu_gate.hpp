// The source of nk::silu_gate: x * silu(z).
#ifndef NORMKIT_OPS_SILU_GATE
#define NORMKIT_OPS_SILU_GATE
#include "normkit/detail/ops/source.hpp"
#include "normkit/detail/simd/exponential.hpp"
#include "normkit/fusions.hpp"

NORMKIT_BEGIN_DETAIL
// An exponential costs more than a store and a load, so the values are stashed.
template <class X, class Z, class Stash> struct SiluGate : Source<X, Stash> {
  Z z;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    Source<X, Stash>::visit(visitor);
    visitor(z, "z", Pass::measure);
  }
};

template <class T, class X, class Z> NORMKIT_INLINE auto source_of(const GateSource<X, Z>& given) {
  auto x = detail::x_of<T>(given.x);
  auto z = detail::input<RealFor<T>>(given.z);
  return SiluGate<decltype(x), decltype(z), Tensor<RealFor<T>, Shape::stash>>{{x, blank}, z};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/silu_gate.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class X, class Z, class Stash, class A>
NORMKIT_HOT typename A::B form(const SiluGate<X, Z, Stash>& gate, A at) {
  return at.load(gate.x) * silu_of(at.load(gate.z));
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
