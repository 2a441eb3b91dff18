// ./dev demo: both norms, forward and backward, on activations captured from real transformers.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <normkit/normkit.hpp>

#include "support/capture.hpp"

namespace {

using test::Index;
using test::Tensor;

struct Layer {
  std::map<std::string, Tensor> captured;
  Tensor x, dy, weight, bias, y, dx, dweight, dbias;
  float epsilon;

  explicit Layer(const std::string& name)
      : captured(test::read_capture("activations/" + name)),
        x(captured["x"]),
        dy(captured["dy"]),
        weight(captured["weight"]),
        bias(captured["bias"]),
        y(x.copy()),
        dx(x.copy()),
        dweight(weight.copy()),
        dbias(weight.copy()),
        epsilon(static_cast<float>(captured["epsilon"].values()[0])) {}
};

float* floats(const Tensor& tensor) { return static_cast<float*>(static_cast<void*>(tensor.data)); }

// The textbook loops, built with the same flags as normkit. A layer without a bias is an RMSNorm.
void plain_loop(const Layer& layer, bool backward) {
  const Index width = layer.weight.size();
  const auto count = static_cast<float>(width);
  const bool centred = static_cast<bool>(layer.bias);
  const float* const weight = floats(layer.weight);
  if (backward) std::fill_n(floats(layer.dweight), width, 0);
  if (backward) std::fill_n(floats(layer.dbias), width, 0);
  for (Index start = 0, size = layer.x.size(); start < size; start += width) {
    const float* const x = floats(layer.x) + start;
    const float* const dy = floats(layer.dy) + start;
    float mean = 0, squares = 0, sum = 0, projection = 0;
    for (Index i = 0; centred && i < width; ++i) mean += x[i];
    mean /= count;
    for (Index i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const float rstd = 1 / std::sqrt(squares / count + layer.epsilon);
    for (Index i = 0; !backward && i < width; ++i) {
      floats(layer.y)[start + i] =
          (x[i] - mean) * rstd * weight[i] + (centred ? floats(layer.bias)[i] : 0);
    }
    for (Index i = 0; backward && i < width; ++i) {
      if (centred) sum += dy[i] * weight[i];
      if (centred) floats(layer.dbias)[i] += dy[i];
      projection += dy[i] * weight[i] * (x[i] - mean) * rstd;
      floats(layer.dweight)[i] += dy[i] * (x[i] - mean) * rstd;
    }
    for (Index i = 0; backward && i < width; ++i) {
      floats(layer.dx)[start + i] =
          rstd * (dy[i] * weight[i] - (sum + (x[i] - mean) * rstd * projection) / count);
    }
  }
}

void with_normkit(const Layer& layer, bool backward) {
  const auto v = [](const Tensor& tensor) { return tensor.view<float>(); };
  const nk::LayerNorm<float> norm{layer.epsilon};
  const nk::RMSNorm<float> rms{layer.epsilon};
  if (layer.bias && backward) {
    norm.backward()(v(layer.dy), v(layer.x), v(layer.weight), v(layer.dx), v(layer.dweight),
                    v(layer.dbias));
  } else if (layer.bias) {
    norm(v(layer.x), v(layer.weight), v(layer.bias), v(layer.y));
  } else if (backward) {
    rms.backward()(v(layer.dy), v(layer.x), v(layer.weight), v(layer.dx), v(layer.dweight));
  } else {
    rms(v(layer.x), v(layer.weight), v(layer.y));
  }
}

// The largest difference over the largest exact value, or NaN.
double error(const Tensor& result, const Tensor& exact) {
  const test::Values got = result.values(), wanted = exact.values();
  long double difference = 0, size = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::isnan(got[i])) return NAN;
    difference = std::max(difference, std::abs(got[i] - wanted[i]));
    size = std::max(size, std::abs(wanted[i]));
  }
  return static_cast<double>(difference / size);
}

bool report(Layer& layer, bool backward) {
  constexpr int turns = 201;
  std::vector<double> microseconds[2];
  for (int turn = 0; turn < 2 * turns; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    (turn % 2 == 0 ? plain_loop : with_normkit)(layer, backward);
    const std::chrono::duration<double, std::micro> spent =
        std::chrono::steady_clock::now() - start;
    microseconds[turn % 2].push_back(spent.count());
  }
  for (auto& times : microseconds) std::sort(times.begin(), times.end());
  const double plain = microseconds[0][turns / 2], ours = microseconds[1][turns / 2];

  (backward ? layer.dx : layer.y).fill({NAN});
  with_normkit(layer, backward);
  const double worst =
      backward ? error(layer.dx, layer.captured["dx"]) : error(layer.y, layer.captured["y"]);
  std::printf("  %-8s  error %.1e   %5.1f us   plain loop %5.1f us   %4.1fx\n",
              backward ? "backward" : "forward", worst, ours, plain, plain / ours);
  return worst < 2e-6;
}

}  // namespace

int main() {
  std::printf(
      "normkit on %s. Errors are against PyTorch in float64, relative to the largest value.\n",
      nk::backend());
  bool accurate = true;
  for (const char* model : {"distilgpt2", "smollm2"}) {
    Layer layer(model);
    const test::Values x = layer.x.values();
    const auto [low, high] = std::minmax_element(x.begin(), x.end());
    std::printf("\n%s on a late layer of %s: %s, with features from %.0Lf to %.0Lf\n",
                layer.bias ? "LayerNorm" : "RMSNorm", model, test::text_of(layer.x.shape).c_str(),
                *low, *high);
    for (const bool backward : {false, true}) accurate = report(layer, backward) && accurate;
  }
  return accurate ? 0 : 1;
}
