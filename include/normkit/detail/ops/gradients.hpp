// What a backward writes: dx with what is added to and taken from it, and dweight and dbias.
#ifndef NORMKIT_OPS_GRADIENTS
#define NORMKIT_OPS_GRADIENTS
#include "normkit/detail/ops/operand.hpp"

NORMKIT_BEGIN_DETAIL
template <class Addend, class Dx, class Dresidual> struct InputGradient {
  Addend addend;
  Dx dx;
  Dresidual dresidual;
  double alpha;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    visitor(addend, "the added gradient", Pass::write);
    visitor(dx, "dx", Pass::write);
    visitor(dresidual, "dresidual", Pass::write);
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const {
    if constexpr (!is_none<Dresidual>) check_alpha(geometry, alpha);
  }
};

template <class Dweight, class Dbias> struct ParameterGradients {
  Dweight dweight;
  Dbias dbias;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    if constexpr (!is_none<Dweight>) {
      visitor(dweight, Dweight::shape == Shape::scalar ? "dgain" : "dweight", Pass::write);
    }
    visitor(dbias, "dbias", Pass::write);
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/gradients.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// dx = projected * factor, plus the addend.
template <class Addend, class Dx, class Dresidual, class Real, class A>
NORMKIT_INLINE void store_dx(const InputGradient<Addend, Dx, Dresidual>& out,
                             const Block<Real>& projected, const Block<Real>& factor, A at) {
  [[maybe_unused]] Block<Real> dx = projected * factor;
  if constexpr (!is_none<Addend>) dx = fma(projected, factor, at.load(out.addend));
  if constexpr (!is_none<Dx>) {
    if (out.dx.is_present()) at.store(out.dx, dx);
  }
  if constexpr (!is_none<Dresidual>) {
    at.store(out.dresidual, dx * Block<Real>::broadcast(static_cast<Real>(out.alpha)));
  }
}

// The term dy * n, or dy alone, goes to a gradient's partial sums. A gradient with one term for
// each element is written where it lies.
template <bool TimesN, class Gradient, class Real, class A>
NORMKIT_INLINE void add_term(const Gradient& gradient, const Block<Real>& dy, const Block<Real>& n,
                             A at) {
  using B = Block<Real>;
  if constexpr (!is_none<Gradient>) {
    if (!gradient.is_present()) return;
    if (is_half<typename Gradient::Element> && NORMKIT_UNLIKELY(!gradient.partial)) {
      B zero = B::broadcast(0);
      return (TimesN ? fma(dy, n, zero) : dy + zero).store(gradient.line() + at.i, at.count);
    }
    Real* const sums = static_cast<Real*>(gradient.data) + at.i;
    const bool adds =
        gradient.adds || (is_half<typename Gradient::Element> && A::mode == Mode::rows);
    B before = NORMKIT_LIKELY(adds) ? B::load(sums, at.count) : B::broadcast(0);
    (TimesN ? fma(dy, n, before) : dy + before).store(sums, at.count);
  }
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
