// The exponential, and the SiLU that is made of it.
#ifndef NORMKIT_SIMD_EXPONENTIAL
#define NORMKIT_SIMD_EXPONENTIAL
#include "normkit/detail/simd/block.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/simd/exponential.hpp"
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
  V bounded = t.larger(V::broadcast(-80)).smaller(V::broadcast(is_float ? 89 : 710));
  V biased =
      bounded.fma(V::broadcast(static_cast<Real>(1.4426950408889634)), V::broadcast(rounder));
  V minus_k = V::broadcast(rounder) - biased;
  V r = minus_k.fma(V::broadcast(ln2_low), minus_k.fma(V::broadcast(ln2_high), bounded));
  return exponential_series<0, (is_float ? 7 : 13), Real>(r, 1) * biased.low_bits_as_exponent();
}

template <class Real> NORMKIT_HOT Block<Real> silu_of(const Block<Real>& z) {
  auto one = Vector<Real>::broadcast(1);
  return {z.low / (exponential(-z.low) + one), z.high / (exponential(-z.high) + one)};
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
