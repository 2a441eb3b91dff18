// The source of nk::silu_gate: x * silu(z).
#ifndef NORMKIT_OPS_SILU_GATE
#define NORMKIT_OPS_SILU_GATE
#include "normkit/detail/ops/source.hpp"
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
  return SiluGate<decltype(x), decltype(z), Tensor<RealFor<T>, Shape::stash>>{{x, {}}, z};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/silu_gate.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Taylor's series, from the given degree on.
template <int Degree, int Last, class Real>
NORMKIT_HOT Vector<Real> exponential_series(Vector<Real> r, double factorial) {
  auto leading = Vector<Real>::broadcast(static_cast<Real>(1 / factorial));
  if constexpr (Degree < Last)
    return r.fma(exponential_series<Degree + 1, Last, Real>(r, factorial * (Degree + 1)), leading);
  return leading;
}

// e^t within two units in the last place, and infinite where it overflows. xsimd's exp exists only
// for the translation unit's own instruction set, and rounds differently from one to the next.
template <class Real> NORMKIT_HOT Vector<Real> exponential(Vector<Real> t) {
  using V = Vector<Real>;
  constexpr bool is_float = sizeof(Real) == 4;
  // Adding this rounds to an integer, and leaves it in the lowest bits with the exponent's bias.
  constexpr auto rounder = static_cast<Real>(is_float ? 0x1.8p23 + 127 : 0x1.8p52 + 1023);
  constexpr auto ln2_high = static_cast<Real>(is_float ? 0x1.62e4p-1 : 0x1.62e42feep-1);
  constexpr auto ln2_low = static_cast<Real>(is_float ? 1.42860677e-6 : 1.9082149292705877e-10);
  V bounded = t.clamped(V::broadcast(-80), V::broadcast(is_float ? 89 : 710));
  V biased =
      bounded.fma(V::broadcast(static_cast<Real>(1.4426950408889634)), V::broadcast(rounder));
  V minus_k = V::broadcast(rounder) - biased;
  V r = minus_k.fma(V::broadcast(ln2_low), minus_k.fma(V::broadcast(ln2_high), bounded));
  return exponential_series<0, (is_float ? 7 : 13), Real>(r, 1) * biased.low_bits_as_exponent();
}

template <class Real> NORMKIT_HOT Vector<Real> silu(Vector<Real> z) {
  return z / (exponential(-z) + Vector<Real>::broadcast(1));
}

template <class X, class Z, class Stash, class A>
NORMKIT_HOT typename A::B form(const SiluGate<X, Z, Stash>& gate, A at) {
  typename A::B z = at.load(gate.z);
  return at.load(gate.x) * typename A::B{silu(z.low), silu(z.high)};
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
