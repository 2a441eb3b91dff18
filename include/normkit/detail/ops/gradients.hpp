// What a backward writes: dx with what is added to and taken from it, and dweight and dbias.
#ifndef NORMKIT_OPS_GRADIENTS
#define NORMKIT_OPS_GRADIENTS
#include "normkit/detail/ops/operand.hpp"

NORMKIT_BEGIN_DETAIL
template <class Addend, class Dx, class Dresidual> struct InputGradient {
  Addend addend;
  Dx dx;
  Dresidual dresidual;
  Alpha alpha;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    visitor(addend, "the added gradient", Pass::write);
    visitor(dx, "dx", Pass::write);
    visitor(dresidual, "dresidual", Pass::write);
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const {
    if constexpr (!is_none<Dresidual>) alpha.check(geometry);
  }
};

template <class Dweight, class Dbias> struct ParameterGradients {
  Dweight dweight;
  Dbias dbias;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    visitor(dweight, has_shape<Dweight, Shape::scalar> ? "dgain" : "dweight", Pass::write);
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
NORMKIT_HOT void store_dx(const InputGradient<Addend, Dx, Dresidual>& out,
                          const Block<Real>& projected, const Block<Real>& factor, A at) {
  [[maybe_unused]] Block<Real> dx = projected * factor;
  if constexpr (!is_none<Addend>) {
    if (out.addend.is_present()) dx = fma(projected, factor, at.load(out.addend));
  }
  if constexpr (!is_none<Dx>) {
    if (out.dx.is_present()) at.store(out.dx, dx);
  }
  if constexpr (!is_none<Dresidual>) {
    if (out.dresidual.is_present())
      at.store(out.dresidual, dx * Block<Real>::broadcast(out.alpha.template as<Real>()));
  }
}

// A gradient's terms are added to its partial sums. One with a single term for each element is
// written where it lies.
template <class Gradient, class A>
NORMKIT_HOT typename A::B sum_so_far(const Gradient& gradient, A at) {
  if constexpr (!is_none<Gradient>) {
    if (at.is_shared ? gradient.is_present() : NORMKIT_LIKELY(gradient.adds))
      return A::B::load(static_cast<const typename A::Real*>(gradient.data) + at.i, at.count);
  }
  return A::B::broadcast(0);
}

template <class T, class Real, class Count>
NORMKIT_HOT void store_sum(T* line, bool partial, const Block<Real>& sum, Count count, Index i) {
  if (is_half<T> && NORMKIT_UNLIKELY(!partial)) return sum.store(line, count, i);
  sum.store(static_cast<Real*>(static_cast<void*>(line)), count, i);
}

template <class Gradient, class Real>
NORMKIT_HOT void store_terms(const Gradient& gradient, Vector<Real> terms) {
  if constexpr (!is_none<Gradient>) {
    if (gradient.is_present()) terms.store(static_cast<Real*>(gradient.data));
  }
}

// Rows share the store of their last block, so it need not be compiled into each of their kernels.
template <class T, class Real>
NORMKIT_NOINLINE void store_last_sum(T* line, bool partial, Vector<Real> low, Vector<Real> high,
                                     int count, Index i) noexcept {
  store_sum(line, partial, Block<Real>{low, high}, count, i);
}

template <class Gradient, class A>
NORMKIT_HOT void store_sum(const Gradient& gradient, const typename A::B& sum, A at) {
  if constexpr (!is_none<Gradient>) {
    if (!gradient.is_present()) return;
    if constexpr (is_any<typename Gradient::Element>) {
      at.store(gradient, sum);
    } else if constexpr (A::mode == Mode::rows && std::is_same_v<decltype(at.count), int>) {
      store_last_sum(gradient.line(), gradient.partial, sum.low, sum.high, at.count, at.i);
#if NORMKIT_TARGET > 128
      mark_upper_halves();
#endif
    } else {
      store_sum(gradient.line(), at.is_shared || gradient.partial, sum, at.count, at.i);
    }
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
