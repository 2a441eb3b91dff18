// The step of nk::silu.
#ifndef NORMKIT_OPS_SILU
#define NORMKIT_OPS_SILU
#include "normkit/detail/ops/step.hpp"
#include "normkit/detail/simd/exponential.hpp"

NORMKIT_BEGIN_DETAIL
struct Silu : StepOp {
  char unused = 0;  // from version 14, g++ copies a pipeline with an empty step through memory
};

template <class Real> NORMKIT_INLINE Silu step_of(SiluStep) { return {}; }
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/silu.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class A> NORMKIT_HOT typename A::B step_result(Silu, const typename A::B& v, A) {
  return silu_of(v);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
