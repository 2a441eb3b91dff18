// Forward calls with a fused source or sink, described at run time.
#pragma once

#include <normkit/fusions.hpp>

#include "support/problem.hpp"

namespace test {

// The element types of x (with the parameters and y), of the residual, and of the sum.
enum class AddTypes { f32, f64, f16, bf16, bf16_on_f32_stream, bf16_without_sum };
inline constexpr AddTypes all_add_types[] = {AddTypes::f32,
                                             AddTypes::f64,
                                             AddTypes::f16,
                                             AddTypes::bf16,
                                             AddTypes::bf16_on_f32_stream,
                                             AddTypes::bf16_without_sum};

Dtype activation_type(AddTypes types);
Dtype stream_type(AddTypes types);

// In these, LayerNorm is built for f32 and RMSNorm for every dtype.
inline bool is_built(Norm norm, Dtype dtype) { return norm == Norm::rms || dtype == Dtype::f32; }

void forward_add(const Problem& p, AddTypes types, const Tensor& residual, const Tensor& sum);
void forward_gate(const Problem& p, const Tensor& z);

struct Quantized {
  std::vector<std::int8_t> values;
  std::vector<float> scales;  // one for each row, or for each 32 values
};
Quantized forward_int8(const Problem& p);
Quantized forward_q8_0(const Problem& p);
std::vector<nk::BlockQ8_K> forward_q8_k(const Problem& p);  // not for f16

}  // namespace test
