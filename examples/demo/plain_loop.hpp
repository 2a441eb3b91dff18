// The loops that one would write first. Their file is built for this machine.
#pragma once

#include <cstdint>
#include <normkit/float16.hpp>

namespace demo {

struct Rows {
  std::int64_t count;
  std::int64_t width;
  float epsilon;
};

// For float and bfloat16.
template <class T> void plain_llama(Rows rows, const T* x, const T* weight, T* y);

void plain_layer_norm(Rows rows, const float* x, const float* weight, const float* bias, float* y);

// Without dbias, this is RMSNorm's.
void plain_backward(Rows rows, const float* dy, const float* x, const float* weight, float* dx,
                    float* dweight, float* dbias);

}  // namespace demo
