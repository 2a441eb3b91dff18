// The exponential, and the SiLU that is made of it.
#ifndef NORMKIT_SIMD_EXPONENTIAL
#define NORMKIT_SIMD_EXPONENTIAL
#include "normkit/detail/simd/block.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/simd/exponential.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Taylor's series over r^Degree, from that degree on. Terms go in pairs: a SiLU waits for its
// latency, not for its operations.
template <int Degree, int Last, class B>
NORMKIT_HOT B exponential_series(const B& r, const B& square, double factorial) {
  using Real = decltype(r.low.first_lane());
  const double next = factorial * (Degree + 1);
  B pair = fma(r, B::broadcast(static_cast<Real>(1 / next)),
               B::broadcast(static_cast<Real>(1 / factorial)));
  if constexpr (Degree + 1 < Last)
    return fma(square, exponential_series<Degree + 2, Last>(r, square, next * (Degree + 2)), pair);
  return pair;
}

// addend + e^t, the latter within two units in the last place, and infinite where it overflows.
// xsimd's exp exists only for the translation unit's own instruction set, and rounds differently
// from one to the next.
template <class Real> NORMKIT_HOT Block<Real> exponential(const Block<Real>& t, Real addend) {
  using B = Block<Real>;
  constexpr bool is_float = sizeof(Real) == 4;
  // Adding this rounds to an integer, and leaves it in the lowest bits with the exponent's bias.
  constexpr auto rounder = static_cast<Real>(is_float ? 0x1.8p23 + 127 : 0x1.8p52 + 1023);
  constexpr auto ln2_high = static_cast<Real>(is_float ? 0x1.62e4p-1 : 0x1.62e42feep-1);
  constexpr auto ln2_low = static_cast<Real>(is_float ? 1.42860677e-6 : 1.9082149292705877e-10);
  auto least = Vector<Real>::broadcast(-80), most = Vector<Real>::broadcast(is_float ? 89 : 710);
  B bounded{t.low.larger(least).smaller(most), t.high.larger(least).smaller(most)};
  B biased =
      fma(bounded, B::broadcast(static_cast<Real>(1.4426950408889634)), B::broadcast(rounder));
  B minus_k = B::broadcast(rounder) - biased;
  B r = fma(minus_k, B::broadcast(ln2_low), fma(minus_k, B::broadcast(ln2_high), bounded));
  B square = r * r;
  B series =
      fma(square, exponential_series<2, (is_float ? 7 : 13)>(r, square, 2), r) + B::broadcast(1);
  return fma(series, B{biased.low.low_bits_as_exponent(), biased.high.low_bits_as_exponent()},
             B::broadcast(addend));
}

template <class Real> NORMKIT_HOT Block<Real> silu_of(const Block<Real>& z) {
  Block<Real> divisor = exponential(Block<Real>{-z.low, -z.high}, Real{1});
  return {z.low / divisor.low, z.high / divisor.high};
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
