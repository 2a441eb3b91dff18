// The source of nk::add: alpha * residual + x.
#ifndef NORMKIT_OPS_ADD
#define NORMKIT_OPS_ADD
#include "normkit/detail/ops/source.hpp"
#include "normkit/fusions.hpp"

NORMKIT_BEGIN_DETAIL
template <class X, class Residual, class Sum> struct Add : Source<X, Sum> {
  Residual residual;
  double alpha;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    Source<X, Sum>::visit(visitor);
    visitor(residual, "residual", Pass::measure);
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const { check_alpha(geometry, alpha); }
};

template <class T, class X, class Residual, class Sum>
NORMKIT_INLINE auto source_of(const AddSource<X, Residual, Sum>& given) {
  auto x = detail::x_of<T>(given.x);
  auto residual = detail::input<RealFor<T>>(given.residual);
  auto sum = detail::output<RealFor<T>>(given.sum);
  return Add<decltype(x), decltype(residual), decltype(sum)>{{x, sum}, residual, given.factor};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/add.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class X, class Residual, class Sum, class A>
NORMKIT_HOT typename A::B form(const Add<X, Residual, Sum>& add, A at) {
  return fma(A::B::broadcast(static_cast<typename A::Real>(add.alpha)), at.load(add.residual),
             at.load(add.x));
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
