// The step of nk::custom. Its function is called through a pointer, so all share one kernel.
#ifndef NORMKIT_OPS_CUSTOM
#define NORMKIT_OPS_CUSTOM
#include "normkit/detail/ops/step.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct Custom : StepOp {
  static constexpr bool needs_line = true;

  void (*call)(const void* function, Real*, std::size_t count, std::size_t group,
               std::size_t first);
  const void* function;
};

template <class Real, class Function>
NORMKIT_INLINE Custom<Real> step_of(const CustomStep<Function>& given) {
  static_assert(std::is_invocable_v<Function&, Real*, std::size_t, std::size_t, std::size_t>,
                "normkit: a custom step must be callable as f(values, count, group, first), where "
                "values is a float*, or a double* for a double norm.");
  const auto call = [](const void* step, Real* values, std::size_t count, std::size_t group,
                       std::size_t first) noexcept {
    static_cast<const CustomStep<Function>*>(step)->function.value(values, count, group, first);
  };
  return {blank, call, &given};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/custom.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Real, class Next, Mode M>
NORMKIT_HOT void run_line(const Custom<Real>& custom, const Line<Real, M>& line, const Next& next) {
#if NORMKIT_TARGET > 128
  _mm256_zeroupper();  // see KernelScope
#endif
  custom.call(custom.function, line.values, static_cast<std::size_t>(line.count),
              static_cast<std::size_t>(line.group), static_cast<std::size_t>(line.first));
  pass_on(line, 0, next);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
