// The neighbours of a norm as loops of their own, which the compiler vectorizes.
#include <algorithm>
#include <cmath>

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

}  // namespace

void add_step(const Job& job) {
  elementwise(job, [](float x, float residual) { return x + residual; });
}

void gate_step(const Job& job) {
  elementwise(job, [](float x, float z) { return x * z / (1 + std::exp(-z)); });
}

void int8_step(const Job& job) {
  const Index width = job.width;
  for (Index row = 0; row < job.rows; ++row) {
    const float* const y = static_cast<const float*>(job.side) + row * width;
    std::int8_t* const values = static_cast<std::int8_t*>(job.out) + row * width;
    float peak = 0;
    for (Index i = 0; i < width; ++i) peak = std::max(peak, std::abs(y[i]));
    job.rstd[row] = peak / 127;
    const float inverse = 127 / peak;
    for (Index i = 0; i < width; ++i)
      values[i] = static_cast<std::int8_t>(std::round(y[i] * inverse));
  }
}

}  // namespace bench
