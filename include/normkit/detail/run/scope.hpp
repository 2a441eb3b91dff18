// What a thread does before it enters the kernels, and after it leaves them.
#pragma once

#include "normkit/detail/simd/cpu.hpp"

NORMKIT_BEGIN_DETAIL
#if NORMKIT_X86
class KernelScope {
 public:
  // A first attempt may overflow or divide by zero on its way to a result that is then discarded,
  // and so may lanes that hold no group. A program that has enabled traps must not see those.
  NORMKIT_INLINE explicit KernelScope(bool streams) : streams_(streams) {
    if (NORMKIT_UNLIKELY(has_traps())) _mm_setcsr(control_ | masks);
  }
  KernelScope(const KernelScope&) = delete;

  NORMKIT_INLINE ~KernelScope() {
    // Orders streaming stores before whatever tells another thread that they are done.
    if (NORMKIT_UNLIKELY(streams_)) _mm_sfence();
    control_ = opaque(control_);  // or both it and the answer would wait in registers
    if (NORMKIT_UNLIKELY(has_traps())) _mm_setcsr(control_);
      // Upper halves that are left in use slow down SSE code. g++ clears them only from -O2 on.
#if NORMKIT_LAST_TARGET > 128 && NORMKIT_GNU && !defined(__clang__)
    if (stored_tier() >= Tier::avx2)
      __asm__ volatile("vzeroupper" ::
                           : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                             "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
#endif
  }

 private:
  static constexpr unsigned masks = _MM_MASK_MASK;

  NORMKIT_INLINE bool has_traps() const { return (~control_ & masks) != 0; }

  unsigned control_ = _mm_getcsr();
  bool streams_;
};
#else
struct KernelScope {
  explicit KernelScope(bool) {}
};
#endif
NORMKIT_END_DETAIL
