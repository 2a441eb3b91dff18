// The exponential, and the SiLU that is made of it.
#ifndef NORMKIT_SIMD_EXPONENTIAL
#define NORMKIT_SIMD_EXPONENTIAL
#include "normkit/detail/simd/block.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/simd/exponential.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// The coefficient of r^degree in e^-r. Those for float have the least relative error while |r| is
// below ln(2) / 2, which is 9.2e-8. Those for double are Taylor's.
template <class Real> constexpr Real decay_coefficient(int degree) {
  constexpr float fitted[] = {
      1, -0x1.fffff6p-1F, 0x1.fffdc6p-2F, -0x1.555a7ap-3F, 0x1.573a24p-5F, -0x1.0fa332p-7F};
  double factorial = 1;
  for (int k = 1; k <= degree; ++k) factorial *= -k;
  return sizeof(Real) == 4 ? static_cast<Real>(fitted[degree]) : static_cast<Real>(1 / factorial);
}

// That series over r^Degree, from that degree on.
template <int Degree, class Real> NORMKIT_HOT Block<Real> decay_series(const Block<Real>& r) {
  constexpr Real own = decay_coefficient<Real>(Degree);
  if constexpr (Degree < (sizeof(Real) == 4 ? 5 : 13))
    return fma(r, decay_series<Degree + 1>(r), Block<Real>::broadcast(own));
  return Block<Real>::broadcast(own);
}

// addend + e^-z, the latter within twice the type's epsilon, and infinite where it overflows.
// xsimd's exp exists only for the translation unit's own instruction set, and rounds differently
// from one to the next.
template <class Real> NORMKIT_HOT Block<Real> decay(const Block<Real>& z, Real addend) {
  using B = Block<Real>;
  constexpr bool is_float = sizeof(Real) == 4;
  // Adding this rounds to an integer, and leaves it in the lowest bits with the exponent's bias.
  constexpr auto rounder = static_cast<Real>(is_float ? 0x1.8p23 + 127 : 0x1.8p52 + 1023);
  constexpr auto ln2_high = static_cast<Real>(is_float ? 0x1.62e4p-1 : 0x1.62e42feep-1);
  constexpr auto ln2_low = static_cast<Real>(is_float ? 1.42860677e-6 : 1.9082149292705877e-10);
  auto least = Vector<Real>::broadcast(is_float ? -89 : -710), most = Vector<Real>::broadcast(80);
  B bounded{z.low.larger(least).smaller(most), z.high.larger(least).smaller(most)};
  B biased =
      fma(bounded, B::broadcast(static_cast<Real>(-1.4426950408889634)), B::broadcast(rounder));
  B k = biased - B::broadcast(rounder);
  B r = fma(k, B::broadcast(ln2_low), fma(k, B::broadcast(ln2_high), bounded));
  return fma(decay_series<0>(r),
             B{biased.low.low_bits_as_exponent(), biased.high.low_bits_as_exponent()},
             B::broadcast(addend));
}

template <class Real> NORMKIT_HOT Block<Real> silu_of(const Block<Real>& z) {
  Block<Real> divisor = decay(z, Real{1});
  return {z.low / divisor.low, z.high / divisor.high};
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
