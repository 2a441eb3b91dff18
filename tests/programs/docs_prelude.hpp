// The names that the code in the docs takes for granted. It is compiled, and never linked.
#pragma once

#include <normkit/eigen.hpp>
#include <normkit/openmp.hpp>
#include <normkit/shards.hpp>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <vector>

namespace nk = normkit;
using T = nk::bfloat16;

extern nk::View<float> x, y, z, weight, bias, mean, rstd, dy, dx, dweight, dbias, residual, sum,
    dresidual, dsum, scale, shift, gain, scales, gate, embedding, cos_table, sin_table;
extern nk::View<std::int8_t> values;
extern nk::LayerNorm<float> layer;
extern nk::RMSNorm<float> rms;
extern float *x_data, *y_data, *weight_data;
extern std::uint16_t* foreign;
extern std::size_t n, c, hw, tokens, hidden, heads, dim;
extern double alpha;
template <class Value> void merge_over_shards(std::vector<Value>&);
