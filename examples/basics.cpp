// LayerNorm forward and backward on one token, and why its batch does not matter.
//   g++ -std=c++17 -O2 -I<normkit>/include basics.cpp
#include <cstdio>
#include <normkit/normkit.hpp>
#include <vector>

namespace nk = normkit;

namespace {

void print(const char* label, const std::vector<float>& values) {
  std::printf("%-32s", label);
  for (int i = 0; i < 4; ++i) std::printf(" %7.3f", values[i]);
  std::printf("\n");
}

}  // namespace

int main() {
  const std::vector<float> x = {2, 4, 6, 8};
  const std::vector<float> weight = {1, 1, 1, 1};
  const std::vector<float> bias = {0, 0, 0, 0};
  std::vector<float> y(4), mean(1), rstd(1);

  constexpr nk::LayerNorm<float> norm{1e-5};
  norm(x, weight, bias, y, nk::stats(mean, rstd));
  print("x", x);
  print("y", y);
  std::printf("mean %.3f, 1 / deviation %.3f\n\n", mean[0], rstd[0]);

  // The gradient of y[0]. It sums to zero, because shifting all of x changes nothing.
  const std::vector<float> dy = {1, 0, 0, 0};
  std::vector<float> dx(4), dweight(4), dbias(4);
  norm.backward()(dy, x, weight, dx, dweight, dbias, nk::stats(mean, rstd));
  print("dx", dx);
  print("dweight", dweight);
  print("dbias", dbias);

  // LayerNorm takes its statistics along a token. BatchNorm takes them down the batch, on axis 0.
  constexpr nk::LayerNorm<float, 0> batch_norm{1e-5};
  for (const float neighbour : {1.0F, 100.0F}) {
    const std::vector<float> batch = {2, 4, 6, 8, neighbour, 5, neighbour, 5};
    std::vector<float> out(8);
    std::printf("\nBeside the token [%g, 5, %g, 5], the same x gives\n", neighbour, neighbour);
    norm(nk::view(batch.data(), {2, 4}), nk::none, nk::none, nk::view(out.data(), {2, 4}));
    print("  under LayerNorm", out);
    batch_norm(nk::view(batch.data(), {2, 4}), nk::none, nk::none, nk::view(out.data(), {2, 4}));
    print("  under BatchNorm", out);
  }
}
