// ./dev demo: norms on activations captured from real transformers, beside a plain loop.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <normkit/normkit.hpp>

#include "plain_loop.hpp"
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

// A layer without a bias is an RMSNorm.
void plain_loop(const Layer& layer, bool backward) {
  const Index width = layer.weight.size();
  const demo::Rows rows{layer.x.size() / width, width, layer.epsilon};
  if (backward) {
    return demo::plain_backward(rows, floats(layer.dy), floats(layer.x), floats(layer.weight),
                                floats(layer.dx), floats(layer.dweight),
                                layer.bias ? floats(layer.dbias) : nullptr);
  }
  demo::plain_layer_norm(rows, floats(layer.x), floats(layer.weight), floats(layer.bias),
                         floats(layer.y));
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
  } else {
    rms.backward()(v(layer.dy), v(layer.x), v(layer.weight), v(layer.dx), v(layer.dweight));
  }
}

// The largest difference over the largest exact value, or NaN.
template <class Values> double error(const Values& got, const Tensor& exact) {
  const test::Values wanted = exact.values();
  long double difference = 0, size = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const long double value = got[i];
    if (std::isnan(value)) return NAN;
    difference = std::max(difference, std::abs(value - wanted[i]));
    size = std::max(size, std::abs(wanted[i]));
  }
  return static_cast<double>(difference / size);
}

template <class Call> double microseconds_for(const Call& call) {
  constexpr int calls = 50;
  const auto start = std::chrono::steady_clock::now();
  for (int k = 0; k < calls; ++k) call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
             .count() /
         calls;
}

// The two take turns, and their medians are shown.
template <class Ours, class Plain>
void report(const std::string& what, double worst, const Ours& ours, const Plain& plain) {
  constexpr int turns = 101;
  std::vector<double> times[2];
  for (int turn = 0; turn < turns; ++turn) {
    times[0].push_back(microseconds_for(ours));
    times[1].push_back(microseconds_for(plain));
  }
  for (auto& each : times) std::sort(each.begin(), each.end());
  std::printf("  %-20s  error %.1e   %6.3f us   plain loop %6.3f us   lead %.2f\n", what.c_str(),
              worst, times[0][turns / 2], times[1][turns / 2],
              times[1][turns / 2] / times[0][turns / 2]);
}

template <class T> bool llama(Layer& layer, const std::string& type, double bound) {
  const auto converted = [](const Tensor& tensor) {
    return std::vector<T>(floats(tensor), floats(tensor) + tensor.size());
  };
  const std::vector<T> x = converted(layer.x), weight = converted(layer.weight);
  const Index width = layer.weight.size();
  const auto rms = nk::RMSNorm<T>{layer.epsilon}.round_before_weight();
  bool accurate = true;
  for (const Index tokens : {Index{1}, layer.x.size() / width}) {
    std::vector<T> y(static_cast<std::size_t>(tokens * width), T(NAN));
    const auto ours = [&] {
      rms(nk::view(x.data(), {tokens, width}), weight, nk::view(y.data(), {tokens, width}));
    };
    ours();
    const double worst = error(y, layer.captured["y"]);
    report(type + (tokens == 1 ? ", one token" : ", whole prompt"), worst, ours, [&] {
      demo::plain_llama({tokens, width, layer.epsilon}, x.data(), weight.data(), y.data());
    });
    accurate = accurate && worst < bound;
  }
  return accurate;
}

bool in_fp32(Layer& layer, bool backward) {
  const Tensor& result = (backward ? layer.dx : layer.y).fill({NAN});
  with_normkit(layer, backward);
  const double worst = error(result.values(), layer.captured[backward ? "dx" : "y"]);
  report(
      backward ? "fp32, backward" : "fp32, whole prompt", worst,
      [&] { with_normkit(layer, backward); }, [&] { plain_loop(layer, backward); });
  return worst < 2e-6;
}

void introduce(const char* what, const Layer& layer) {
  const test::Values x = layer.x.values();
  const auto [low, high] = std::minmax_element(x.begin(), x.end());
  std::printf("\n%s: %s, with features from %.0Lf to %.0Lf\n", what,
              test::text_of(layer.x.shape).c_str(), *low, *high);
}

}  // namespace

int main() {
  std::printf(
      "normkit on %s, at -O2. The plain loop is built with -O3 -march=native -ffast-math.\n"
      "Errors are against PyTorch in float64, relative to the largest value.\n",
      nk::backend());
  Layer smollm2("smollm2");
  introduce("RMSNorm with Llama's convention, on a late layer of SmolLM2", smollm2);
  bool accurate = llama<float>(smollm2, "fp32", 2e-6);
  // x, the weight, n and y are each rounded to 8 bits.
  accurate &= llama<nk::bfloat16>(smollm2, "bf16", 4 * 0x1p-8);
  accurate &= in_fp32(smollm2, true);

  Layer gpt2("distilgpt2");
  introduce("LayerNorm, on a late layer of distilgpt2", gpt2);
  for (const bool backward : {false, true}) accurate &= in_fp32(gpt2, backward);
  return accurate ? 0 : 1;
}
