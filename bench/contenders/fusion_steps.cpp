// The neighbours of a norm as loops of their own, which the compiler vectorizes.
#include <algorithm>
#include <cmath>
#include <normkit/fusions.hpp>
#include <numeric>

#include "contenders/fusions.hpp"

namespace bench {
namespace {

// Compilers vectorize a store of the bits, but not one of the struct around them.
template <class T> void store(T& to, float value) {
  if constexpr (sizeof(T) == 2) {
    to.bits = T(value).bits;
  } else {
    to = value;
  }
}

float silu(float z) { return z / (1 + std::exp(-z)); }

// to = formula(from, other, weight).
template <class Formula>
void elementwise(const Job& job, const void* from, void* to, Formula formula) {
  with_type(job.dtype, [&](auto type) {
    using T = decltype(type);
    const T* const weight = static_cast<const T*>(job.weight);
    const Index size = job.size(), width = job.op == Op::gated_add_layer ? job.width : size;
    for (Index first = 0; first < size; first += width) {
      const T* const x = static_cast<const T*>(from) + first;
      const T* const other = static_cast<const T*>(job.other) + first;
      T* const result = static_cast<T*>(to) + first;
#pragma omp simd
      for (Index i = 0; i < width; ++i)
        store(result[i], formula(static_cast<float>(x[i]), other + i, weight + i));
    }
  });
}

template <class T> void rotate(const Job& job) {
  const Index half = job.width / 2, heads = job.heads;
  T* a = static_cast<T*>(job.out);
  const T* cos = static_cast<const T*>(job.other);
  for (Index token = job.rows / heads; token > 0; --token, cos += 2 * half) {
    for (Index head = 0; head < heads; ++head, a += 2 * half) {
#pragma omp simd
      for (Index i = 0; i < half; ++i) {
        const float first = a[i], second = a[half + i];
        store(a[i], first * cos[i] - second * cos[half + i]);
        store(a[half + i], second * cos[i] + first * cos[half + i]);
      }
    }
  }
}

void quantize_k(const float* __restrict y, normkit::BlockQ8_K& __restrict block) {
  float highest = 0, lowest = 0;
#pragma omp simd reduction(max : highest) reduction(min : lowest)
  for (Index i = 0; i < 256; ++i)
    highest = std::max(highest, y[i]), lowest = std::min(lowest, y[i]);
  const float inverse = -127 / (highest > -lowest ? highest : lowest);
#pragma omp simd
  for (Index i = 0; i < 256; ++i)
    block.values[i] = static_cast<std::int8_t>(std::rint(y[i] * inverse));
  for (Index k = 0; k < 16; ++k)
    block.sums[k] = static_cast<std::int16_t>(
        std::accumulate(block.values + 16 * k, block.values + 16 * k + 16, 0));
  block.scale = 1 / inverse;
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
  elementwise(job, job.x, job.side, [](float x, auto* residual, auto*) { return x + *residual; });
}

void gated_add_step(const Job& job) {
  elementwise(job, job.x, job.side,
              [](float x, auto* residual, auto* gate) { return *gate * x + *residual; });
}

void gate_step(const Job& job) {
  elementwise(job, job.x, job.side, [](float x, auto* z, auto*) { return x * silu(*z); });
}

void later_step(const Job& job) {
  if (job.op == Op::rms_plus) {
    elementwise(job, job.out, job.out, [](float y, auto* other, auto*) { return y + *other; });
  } else if (job.op == Op::rms_gate) {
    elementwise(job, job.out, job.out, [](float y, auto* z, auto*) { return y * silu(*z); });
  } else if (job.ends_in_silu()) {
    elementwise(job, job.out, job.out, [](float y, auto*, auto*) { return silu(y); });
  } else {
    job.dtype == Dtype::f32 ? rotate<float>(job) : rotate<normkit::bfloat16>(job);
  }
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
  if (job.op == Op::rms_q8_k) {
    for (Index k = 0, count = job.size() / 256; k < count; ++k)
      quantize_k(y + 256 * k, static_cast<normkit::BlockQ8_K*>(job.out)[k]);
    return;
  }
  auto* const blocks = static_cast<normkit::BlockQ8_0*>(job.out);
  for (Index k = 0, count = job.size() / 32; k < count; ++k) {
    blocks[k].scale = normkit::float16(quantize(y + 32 * k, 32, blocks[k].values));
  }
}

}  // namespace bench
