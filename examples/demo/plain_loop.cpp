#include "plain_loop.hpp"

#include <algorithm>
#include <cmath>

namespace demo {
namespace {

using Index = std::int64_t;

float mean_of(Rows rows, const float* x) {
  float sum = 0;
  for (Index i = 0; i < rows.width; ++i) sum += x[i];
  return sum / static_cast<float>(rows.width);
}

template <class T> float rstd_of(Rows rows, const T* x, float mean) {
  float squares = 0;
  for (Index i = 0; i < rows.width; ++i) squares += (x[i] - mean) * (x[i] - mean);
  return 1 / std::sqrt(squares / static_cast<float>(rows.width) + rows.epsilon);
}

// Compilers vectorize a store of the bits, but not one of the struct around them.
void store(normkit::bfloat16& to, float value) { to.bits = normkit::bfloat16(value).bits; }
void store(float& to, float value) { to = value; }

template <bool Centred> void backward(Rows rows, const float* dy, const float* x,
                                      const float* weight, float* dx, float* dweight,
                                      float* dbias) {
  const Index width = rows.width;
  std::fill_n(dweight, width, 0);
  if (Centred) std::fill_n(dbias, width, 0);
  for (Index row = 0; row < rows.count; ++row, dy += width, x += width, dx += width) {
    const float mean = Centred ? mean_of(rows, x) : 0;
    const float rstd = rstd_of(rows, x, mean);
    float sum = 0, projection = 0;
    for (Index i = 0; i < width; ++i) {
      const float n = (x[i] - mean) * rstd;
      if (Centred) sum += dy[i] * weight[i];
      if (Centred) dbias[i] += dy[i];
      projection += dy[i] * weight[i] * n;
      dweight[i] += dy[i] * n;
    }
    sum /= static_cast<float>(width);
    projection /= static_cast<float>(width);
    for (Index i = 0; i < width; ++i) {
      dx[i] = rstd * (dy[i] * weight[i] - sum - (x[i] - mean) * rstd * projection);
    }
  }
}

}  // namespace

template <class T> void plain_llama(Rows rows, const T* x, const T* weight, T* y) {
  for (Index row = 0; row < rows.count; ++row, x += rows.width, y += rows.width) {
    const float rstd = rstd_of(rows, x, 0);
    for (Index i = 0; i < rows.width; ++i) store(y[i], T(x[i] * rstd) * weight[i]);
  }
}

template void plain_llama(Rows, const float*, const float*, float*);
template void plain_llama(Rows, const normkit::bfloat16*, const normkit::bfloat16*,
                          normkit::bfloat16*);

void plain_layer_norm(Rows rows, const float* x, const float* weight, const float* bias, float* y) {
  for (Index row = 0; row < rows.count; ++row, x += rows.width, y += rows.width) {
    const float mean = mean_of(rows, x);
    const float rstd = rstd_of(rows, x, mean);
    for (Index i = 0; i < rows.width; ++i) y[i] = (x[i] - mean) * rstd * weight[i] + bias[i];
  }
}

void plain_backward(Rows rows, const float* dy, const float* x, const float* weight, float* dx,
                    float* dweight, float* dbias) {
  (dbias != nullptr ? backward<true> : backward<false>)(rows, dy, x, weight, dx, dweight, dbias);
}

}  // namespace demo
