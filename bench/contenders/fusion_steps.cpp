// The neighbours of a norm as loops of their own, which the compiler vectorizes.
#include <algorithm>
#include <cmath>
#include <normkit/fusions.hpp>

#include "contenders/fusions.hpp"

namespace bench {
namespace {

template <class Formula> void elementwise(const Job& job, Formula formula) {
  with_type(job.dtype, [&](auto type) {
    using T = decltype(type);
    const T* const x = static_cast<const T*>(job.x);
    const T* const other = static_cast<const T*>(job.other);
    T* const result = static_cast<T*>(job.side);
    const Index size = job.size();
    for (Index i = 0; i < size; ++i) {
      const auto value =
          static_cast<T>(formula(static_cast<float>(x[i]), static_cast<float>(other[i])));
      if constexpr (sizeof(T) == 2) {
        result[i].bits = value.bits;
      } else {
        result[i] = value;
      }
    }
  });
}

// Returns the scale.
inline float quantize(const float* __restrict y, Index count, std::int8_t* __restrict values) {
  float peak = 0;
#pragma omp simd reduction(max : peak)
  for (Index i = 0; i < count; ++i) peak = std::max(peak, std::abs(y[i]));
  const float inverse = 127 / peak;
#pragma omp simd
  for (Index i = 0; i < count; ++i)
    values[i] = static_cast<std::int8_t>(std::round(y[i] * inverse));
  return peak / 127;
}

}  // namespace

void add_step(const Job& job) {
  elementwise(job, [](float x, float residual) { return x + residual; });
}

void gate_step(const Job& job) {
  elementwise(job, [](float x, float z) { return x * z / (1 + std::exp(-z)); });
}

void quantize_step(const Job& job) {
  const auto* const y = static_cast<const float*>(job.side);
  if (job.op == Op::rms_int8) {
    for (Index row = 0; row < job.rows; ++row) {
      job.rstd[row] = quantize(y + row * job.width, job.width,
                               static_cast<std::int8_t*>(job.out) + row * job.width);
    }
    return;
  }
  auto* const blocks = static_cast<normkit::BlockQ8_0*>(job.out);
  for (Index k = 0, count = job.size() / 32; k < count; ++k) {
    blocks[k].scale = normkit::float16(quantize(y + 32 * k, 32, blocks[k].values));
  }
}

}  // namespace bench
