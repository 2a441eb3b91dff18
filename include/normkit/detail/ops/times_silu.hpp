// The step of nk::times_silu.
#ifndef NORMKIT_OPS_TIMES_SILU
#define NORMKIT_OPS_TIMES_SILU
#include "normkit/detail/ops/step.hpp"
#include "normkit/detail/simd/exponential.hpp"

NORMKIT_BEGIN_DETAIL
struct TimesSilu {
  static constexpr const char* operand = "the z of times_silu";
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/times_silu.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class T, class A>
NORMKIT_HOT typename A::B step_result(const WithOperand<TimesSilu, T>& step, const typename A::B& v,
                                      A at) {
  return v * silu_of(at.load(step.operand));
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
