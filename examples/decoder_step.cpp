// The norms of one decoder step in bf16: the residual add, QK-norm, and quantized output.
//   g++ -std=c++17 -O2 -I<normkit>/include decoder_step.cpp
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <normkit/normkit.hpp>
#include <random>
#include <vector>

namespace nk = normkit;
using Bf16 = nk::bfloat16;

namespace {

std::vector<Bf16> random_values(int count, float mean, float spread) {
  static std::mt19937 engine(1);
  std::normal_distribution<float> gaussian(mean, spread);
  std::vector<Bf16> values(count);
  for (Bf16& value : values) value = Bf16(gaussian(engine));
  return values;
}

float root_mean_square(const Bf16* values, int count) {
  float squares = 0;
  for (int i = 0; i < count; ++i) squares += values[i] * values[i];
  return std::sqrt(squares / static_cast<float>(count));
}

}  // namespace

int main() {
  constexpr int tokens = 4, heads = 8, dim = 64, hidden = heads * dim;
  constexpr nk::RMSNorm<Bf16> rms{1e-6};
  const auto rows = [&](auto& buffer) { return nk::view(buffer.data(), {tokens, hidden}); };
  const std::vector<Bf16> weight(hidden, Bf16(1)), head_weight(dim, Bf16(1));

  // The previous block's output joins the residual stream, and is normalized in the same pass.
  std::vector<Bf16> stream = random_values(tokens * hidden, 0, 30);
  const std::vector<Bf16> block_output = random_values(tokens * hidden, 0, 5);
  std::vector<Bf16> normalized(stream.size());
  rms(nk::add(rows(block_output), rows(stream), rows(stream)), weight, rows(normalized));
  std::printf("add + norm: the stream has size %.0f, and the block's input %.2f\n",
              root_mean_square(stream.data(), hidden), root_mean_square(normalized.data(), hidden));

  // Q and K are normalized head by head where the projection left them. V is not touched.
  std::vector<Bf16> qkv = random_values(tokens * 3 * hidden, 0, 7);
  for (const int start : {0, hidden}) {
    const auto part = nk::view(qkv.data() + start, {tokens, heads, dim}, {3 * hidden, dim, 1});
    rms.round_before_weight()(part, head_weight, part);
  }
  std::printf("QK-norm:    a head of Q has size %.2f, of K %.2f, and of V still %.0f\n",
              root_mean_square(qkv.data(), dim), root_mean_square(qkv.data() + hidden, dim),
              root_mean_square(qkv.data() + hidden + hidden, dim));

  // For an int8 product, the norm writes ggml's blocks and never stores floats.
  std::vector<nk::BlockQ8_0> blocks(stream.size() / 32);
  rms(rows(stream), weight, nk::quantize_q8_0(blocks));
  float worst = 0;
  for (std::size_t i = 0; i < normalized.size(); ++i) {
    const nk::BlockQ8_0& block = blocks[i / 32];
    const float restored = block.scale * static_cast<float>(block.values[i % 32]);
    worst = std::max(worst, std::abs(restored - normalized[i]));
  }
  std::printf("Q8_0:       %zu bytes for %zu values, at most %.3f from the bf16 output\n",
              blocks.size() * sizeof(nk::BlockQ8_0), normalized.size(), worst);
}
