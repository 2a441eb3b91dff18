// Times layouts and values that are hard for a norm, each beside a dense tensor of its size.
// It takes Google Benchmark's flags, such as --benchmark_filter=GroupNorm.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <normkit/normkit.hpp>
#include <random>
#include <string>
#include <vector>

namespace {

namespace nk = normkit;
using Shape = std::vector<std::int64_t>;

enum class Norm { layer, rms, group_first, group_last };

struct Case {
  std::string name;
  Norm norm;
  Shape shape, weight;
  // NOLINTNEXTLINE(readability-redundant-member-init): so that a case may leave it out
  Shape strides = {};  // empty for a dense tensor
  float mean = 0, spread = 1;
  int groups = 32;
  bool only_x_is_strided = false;
};

// One case's tensors. The backward reads the statistics that the forward saved.
class Call {
 public:
  explicit Call(const Case& c)
      : case_(c),
        x_(tensor(c.shape, c.strides, c.mean, c.spread)),
        y_(tensor(c.shape, c.only_x_is_strided ? Shape{} : c.strides)),
        dy_(tensor(c.shape, c.only_x_is_strided ? Shape{} : c.strides)),
        weight_(tensor(c.weight)),
        bias_(tensor(c.weight)),
        dweight_(tensor(c.weight)),
        dbias_(tensor(c.weight)),
        mean_(tensor({c.norm >= Norm::group_first ? c.shape[0] * c.groups : rows()})),
        rstd_(tensor({mean_.size()})) {
    run(false);
  }

  std::int64_t rows() const { return x_.size() / x_.extent(-1); }
  void run(bool backward) const {
    const nk::RMSNorm<float> rms{1e-5};
    const nk::Groups groups{case_.groups};
    switch (case_.norm) {
      case Norm::layer: return centred(nk::LayerNorm<float>{1e-5}, backward);
      case Norm::group_first: return centred(nk::GroupNorm<float>{1e-5, groups}, backward);
      case Norm::group_last: return centred(nk::GroupNorm<float, -1>{1e-5, groups}, backward);
      default:
        if (!backward) return rms(x_, weight_, y_, nk::stats(rstd_));
        rms.backward()(dy_, x_, weight_, y_, dweight_, nk::stats(rstd_));
    }
  }

 private:
  template <class Functor> void centred(const Functor& norm, bool backward) const {
    if (!backward) return norm(x_, weight_, bias_, y_, nk::stats(mean_, rstd_));
    norm.backward()(dy_, x_, weight_, y_, dweight_, dbias_, nk::stats(mean_, rstd_));
  }
  nk::View<float> tensor(const Shape& shape, const Shape& strides = {}, float mean = 0,
                         float spread = 1) {
    std::int64_t span = 1;
    for (std::size_t k = 0; k < shape.size(); ++k)
      span = strides.empty() ? span * shape[k] : std::max(span, shape[k] * strides[k]);
    std::vector<float>& values = memory_.emplace_back(span + 16);
    std::normal_distribution<float> gaussian;
    for (float& value : values) value = mean + spread * gaussian(engine_);
    void* data = values.data();
    std::size_t room = values.size() * sizeof(float);
    std::align(64, span * sizeof(float), data, room);
    return strides.empty() ? nk::view_as<float>(data, shape)
                           : nk::view_as<float>(data, shape, strides);
  }

  Case case_;
  std::mt19937 engine_;
  std::vector<std::vector<float>> memory_;
  nk::View<float> x_, y_, dy_, weight_, bias_, dweight_, dbias_, mean_, rstd_;
};

// Rows keep their width. Other layouts are compared with rows of 512.
Case dense_twin(const Case& c) {
  std::int64_t size = 1;
  for (const std::int64_t extent : c.shape) size *= extent;
  const bool has_rows = c.norm < Norm::group_first && (c.strides.empty() || c.strides.back() == 1);
  const std::int64_t width = has_rows ? c.shape.back() : 512;
  return {"", c.norm == Norm::rms ? Norm::rms : Norm::layer, {size / width, width}, {width}};
}

double seconds_for(const Call& call, bool backward) {
  call.run(backward);
  const auto start = std::chrono::steady_clock::now();
  call.run(backward);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void compare(benchmark::State& state, const Case& c, bool backward) {
  const Call hard(c), dense(dense_twin(c));
  std::vector<double> ratios;
  for ([[maybe_unused]] auto iteration : state) {
    const double seconds = seconds_for(hard, backward);
    state.SetIterationTime(seconds);
    ratios.push_back(seconds / seconds_for(dense, backward));
  }
  std::sort(ratios.begin(), ratios.end());
  state.counters["over_dense"] = ratios[ratios.size() / 2];
}

std::vector<Case> cases() {
  std::vector<Case> all = {
      {"Q in QKV 512x2x128", Norm::rms, {512, 2, 128}, {128}, {768, 128, 1}},
      {"Q in QKV 256x8x64", Norm::rms, {256, 8, 64}, {64}, {1536, 64, 1}},
      {"Q in QKV 4096x16x128", Norm::rms, {4096, 16, 128}, {128}, {4096, 128, 1}},
      {"K in QKV 128x8x128", Norm::rms, {128, 8, 128}, {128}, {6144, 128, 1}},
      {"K in QKV 1024x1x128", Norm::rms, {1024, 1, 128}, {128}, {4096, 128, 1}},
      {"a weight for each sample", Norm::layer, {8, 32, 512}, {8, 1, 512}},
      {"a weight for each token", Norm::layer, {256, 512}, {256, 512}},
      {"mean 10", Norm::layer, {256, 512}, {512}, {}, 10},
      {"mean 1e6", Norm::layer, {256, 512}, {512}, {}, 1e6},
      {"mean 10 on rows of 80", Norm::layer, {1600, 80}, {80}, {}, 10},
      {"rows of 1e-13", Norm::layer, {256, 512}, {512}, {}, 0, 1e-13F},
      {"rows of 1e-20", Norm::layer, {256, 512}, {512}, {}, 0, 1e-20F},
      {"rows of 1e-30", Norm::layer, {256, 512}, {512}, {}, 0, 1e-30F},
      {"GroupNorm 512x256", Norm::group_first, {512, 256}, {256}},
      {"GroupNorm 1024x128", Norm::group_first, {1024, 128}, {128}},
      {"GroupNorm 2048x64", Norm::group_first, {2048, 64}, {64}},
      {"GroupNorm NHWC 4x96x96x3", Norm::group_last, {4, 96, 96, 3}, {3}, {}, 0, 1, 1},
      {"every second element 4x8192", Norm::layer, {4, 8192}, {8192}, {16384, 2}},
      {"only x column-major 256x512", Norm::layer, {256, 512}, {512}, {1, 256}, 0, 1, 1, true},
  };
  for (const std::int64_t rows : {2, 3, 8, 17}) {
    const std::string name = "column-major " + std::to_string(rows) + "x8192";
    all.push_back({name, Norm::layer, {rows, 8192}, {8192}, {1, rows}});
  }
  for (const std::int64_t side : {2, 4, 8, 16}) {
    const std::string image = std::to_string(side) + "x" + std::to_string(side);
    const std::int64_t batch = 512 / (side * side);
    all.push_back({"GroupNorm NCHW " + image, Norm::group_first, {batch, 256, side, side}, {256}});
    all.push_back({"GroupNorm NHWC " + image, Norm::group_last, {batch, side, side, 256}, {256}});
  }
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  for (const Case& c : cases()) {
    for (const bool backward : {false, true}) {
      const std::string name = c.name + (backward ? ", backward" : "");
      benchmark::RegisterBenchmark(name.c_str(), compare, c, backward)
          ->Iterations(101)
          ->UseManualTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
}
