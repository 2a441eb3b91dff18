// The step of nk::plus.
#ifndef NORMKIT_OPS_PLUS
#define NORMKIT_OPS_PLUS
#include "normkit/detail/ops/step.hpp"

NORMKIT_BEGIN_DETAIL
struct Plus {
  static constexpr const char* operand = "the operand of plus";
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/plus.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class T, class A> NORMKIT_HOT typename A::B step_result(const WithOperand<Plus, T>& step,
                                                                  const typename A::B& v, A at) {
  return v + at.load(step.operand);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
