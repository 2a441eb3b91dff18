// Channels-first LayerNorm and GroupNorm on an NCHW image, with no transposed copy.
//   g++ -std=c++17 -O2 -I<normkit>/include image.cpp
#include <cstdio>
#include <normkit/normkit.hpp>
#include <vector>

namespace nk = normkit;

namespace {

constexpr int channels = 4, height = 8, width = 8, pixels = height * width;

void print(const char* label, const std::vector<float>& image) {
  std::printf("%-10s first pixel:", label);
  for (std::size_t c = 0; c < channels; ++c) std::printf(" %7.2f", image[c * pixels]);
  std::printf("   channel means:");
  for (int c = 0; c < channels; ++c) {
    float sum = 0;
    for (int i = 0; i < pixels; ++i) sum += image[c * pixels + i];
    std::printf(" %7.2f", sum / pixels);
  }
  std::printf("\n");
}

}  // namespace

int main() {
  // The channels have the levels 10, 20, 30 and 40, under one ripple.
  std::vector<float> image;
  for (int c = 1; c <= channels; ++c) {
    for (int i = 0; i < pixels; ++i)
      image.push_back(static_cast<float>(10 * c + (i % 2 == 0 ? 5 : -5)));
  }
  std::vector<float> result(image.size());
  const std::vector<float> weight(channels, 1), bias(channels, 0);
  const auto x = nk::view(image.data(), {1, channels, height, width});
  const auto y = nk::view(result.data(), {1, channels, height, width});
  print("input", image);

  // ConvNeXt: axis 1 alone, so each pixel is normalized over its channels.
  nk::LayerNorm<float, 1>{1e-6}(x, weight, bias, y);
  print("LayerNorm", result);

  // Each pair of channels is normalized over all of its pixels. For NHWC, use GroupNorm<float, -1>.
  nk::GroupNorm<float>{1e-5, nk::Groups{2}}(x, weight, bias, y);
  print("GroupNorm", result);
}
