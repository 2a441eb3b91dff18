// The step of nk::times.
#ifndef NORMKIT_OPS_TIMES
#define NORMKIT_OPS_TIMES
#include "normkit/detail/ops/step.hpp"

NORMKIT_BEGIN_DETAIL
struct Times {
  static constexpr const char* operand = "the operand of times";
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/times.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class T, class A> NORMKIT_HOT typename A::B step_result(const WithOperand<Times, T>& step,
                                                                  const typename A::B& v, A at) {
  return v * at.load(step.operand);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
