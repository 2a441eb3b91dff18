// Every public name of release 0.1, used as its manual shows. Never edit this file: a change that
// needs that would also break the programs written against the release.
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <normkit/axes.hpp>
#include <normkit/eigen.hpp>
#include <normkit/error.hpp>
#include <normkit/float16.hpp>
#include <normkit/fusions.hpp>
#include <normkit/group_norm.hpp>
#include <normkit/layer_norm.hpp>
#include <normkit/moments.hpp>
#include <normkit/normkit.hpp>
#include <normkit/openmp.hpp>
#include <normkit/options.hpp>
#include <normkit/rms_norm.hpp>
#include <normkit/scale_norm.hpp>
#include <normkit/shards.hpp>
#include <normkit/version.hpp>
#include <normkit/view.hpp>
#include <optional>
#include <string>
#include <unsupported/Eigen/CXX11/Tensor>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <vector>

namespace nk = normkit;

static_assert(NORMKIT_VERSION_MAJOR * 10000 + NORMKIT_VERSION_MINOR * 100 + NORMKIT_VERSION_PATCH >=
              100);

namespace {

using Floats = std::vector<float>;

int failures = 0;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::printf("failed: %s\n", what);
  ++failures;
}

template <class Values>
void expect_near(const Values& got, std::initializer_list<double> wanted, const char* what) {
  std::size_t i = 0;
  for (const double value : wanted) expect(std::fabs(got[i++] - value) < 1e-5, what);
}

// Those of x = [1, 2, 3, 4] with epsilon 0, and for dy = [1, 0, 0, 0].
const std::initializer_list<double> layer_y = {-1.341641, -0.447214, 0.447214, 1.341641};
const std::initializer_list<double> layer_dx = {0.268328, -0.357771, -0.089443, 0.178885};
const std::initializer_list<double> rms_y = {0.365148, 0.730297, 1.095445, 1.460593};
const std::initializer_list<double> rms_dx = {0.352977, -0.024343, -0.036515, -0.048686};

constexpr nk::LayerNorm<float> layer{0};
constexpr nk::RMSNorm<float> rms{0};

struct Row {
  const Floats x{1, 2, 3, 4}, dy{1, 0, 0, 0}, weight{1, 1, 1, 1}, bias{0, 0, 0, 0};
  Floats y{0, 0, 0, 0}, dx = y, dweight = y, dbias = y, mean{0}, rstd{0};
};

void layer_norm(Row r) {
  layer(r.x, r.weight, r.bias, r.y, nk::stats(r.mean, r.rstd));
  expect_near(r.y, layer_y, "LayerNorm");
  expect_near(r.mean, {2.5}, "its mean");
  expect_near(r.rstd, {0.894427}, "its rstd");
  const nk::LayerNormBackward<float> grad = layer.backward();
  grad(r.dy, r.x, r.weight, r.dx, r.dweight, r.dbias);
  nk::LayerNormBackward<float>{0}(r.dy, r.x, r.weight, r.dx, r.dweight, r.dbias,
                                  nk::accumulate_parameters, nk::stats(r.mean, r.rstd));
  expect_near(r.dx, layer_dx, "LayerNormBackward");
  expect_near(r.dweight, {-2.683282, 0, 0, 0}, "accumulate_parameters");
  expect_near(r.dbias, {2, 0, 0, 0}, "dbias");
  expect(nk::LayerNorm<float>{1e-5}.backward().epsilon() == 1e-5, "epsilon");
}

void rms_norm(Row r) {
  rms(r.x, r.weight, r.y, nk::stats(r.rstd));
  expect_near(r.y, rms_y, "RMSNorm");
  const nk::RMSNormBackward<float> grad{0};
  grad(r.dy, r.x, r.weight, r.dx, r.dweight, nk::stats(r.rstd));
  expect_near(r.dx, rms_dx, "RMSNormBackward");
  rms.backward()(r.dy, r.x, r.weight, r.dx, r.dweight, nk::add_gradient(r.dx),
                 nk::residual_gradient(r.y, 0.5));
  expect_near(r.dx, {0.705953}, "add_gradient");
  expect_near(r.y, rms_dx, "residual_gradient");
}

void group_and_scale_norm(Row r) {
  const nk::GroupNorm<float> first{0, nk::Groups{1}};
  const auto image = [](auto& values) { return nk::view(values.data(), {1, 4, 1, 1}); };
  first(image(r.x), r.weight, r.bias, image(r.y));
  expect_near(r.y, layer_y, "GroupNorm");
  const nk::GroupNormBackward<float> grad = first.backward();
  grad(image(r.dy), image(r.x), r.weight, image(r.dx), r.dweight, r.dbias);
  expect_near(r.dx, layer_dx, "GroupNormBackward");
  const auto pixel = [](auto& values) { return nk::view(values.data(), {1, 1, 1, 4}); };
  nk::GroupNorm<float, -1>{0, nk::Groups{2}}(pixel(r.x), r.weight, r.bias, pixel(r.y));
  expect_near(r.y, {-1, 1, -1, 1}, "GroupNorm with channels last");
  expect(nk::Groups{2}.count == 2, "Groups");

  const nk::ScaleNorm<float> scale{0};
  scale(r.x, 2, r.y);
  expect_near(r.y, rms_y, "ScaleNorm");
  scale(r.x, nk::none, r.y);
  expect_near(r.y, {0.182574}, "L2 normalization");
  const float gain[1] = {2};
  std::array<float, 1> dgain{};
  const nk::ScaleNormBackward<float> scale_grad = scale.backward();
  scale_grad(r.dy, r.x, gain, r.dx, dgain);
  expect_near(r.dx, rms_dx, "ScaleNormBackward");
  expect_near(dgain, {0.182574}, "dgain");
}

void axes_and_views(Row r) {
  const nk::View<float> y = nk::view(r.y.data(), {1, 2, 2});
  const nk::View<const float> x = nk::view(r.x.data(), std::vector<int>{1, 2, 2});
  const auto weight = nk::view(r.weight.data(), {2, 2}, {0, 1});
  const std::optional<nk::View<const float>> no_bias;
  nk::LayerNorm<float, 1, -1>{0}(x, weight, no_bias, y);
  expect_near(r.y, layer_y, "a range of axes");
  const nk::Axes axes{1, 1};
  nk::LayerNorm<float, nk::dynamic>{0, axes}(x, nk::none, no_bias, y);
  expect_near(r.y, {-1, -1, 1, 1}, "dynamic axes");
  expect(axes.first == 1 && axes.last == 1, "Axes");
  const nk::View<const float> read_only = y;
  expect(read_only.data() == r.y.data() && y.rank() == 3 && y.size() == 4 && y.extent(-1) == 2 &&
             y.stride(1) == 2 && nk::View<float>().size() == 0,
         "View");
  static_assert(std::is_same_v<decltype(nk::none), const nk::None>);
}

void types_and_conventions(Row r) {
  std::vector<double> wide{1, 2, 3, 4};
  nk::RMSNorm<double>{0}(wide, nk::none, wide);
  expect_near(wide, rms_y, "double, in place");

  std::uint16_t foreign[4];
  for (int i = 0; i < 4; ++i) foreign[i] = nk::float16(static_cast<float>(i + 1)).bits;
  nk::RMSNorm<nk::float16>{0}(nk::view_as<nk::float16>(foreign, {4}), r.weight, r.y);
  expect_near(r.y, rms_y, "float16");
  expect(nk::view_as<nk::float16>(foreign, {2}, {2}).data()[2] == 3.0F, "view_as with strides");

  std::vector<nk::bfloat16> x(r.x.begin(), r.x.end());
  std::vector<nk::bfloat16> y(4);
  const nk::RMSNorm<nk::bfloat16> norm{1e-6};
  norm.round_before_weight()(x, std::vector(4, nk::bfloat16(1.09375F)), y);
  expect(y[0] == 0.400390625F, "round_before_weight");
  norm.one_plus_weight()(x, std::vector(4, nk::bfloat16(0x1p-8F)), y);
  expect(y[0] == 0.3671875F && y[0].bits == 0x3ebc, "one_plus_weight");
}

void fusions(Row r) {
  Floats residual = r.x;
  rms(nk::add(r.x, residual, residual).alpha(2), r.weight, r.y);
  expect_near(residual, {3, 6, 9, 12}, "the sum of add");
  expect_near(r.y, rms_y, "add");
  layer(nk::add(r.x, residual, nk::none), r.weight, r.bias, r.y);
  expect_near(r.y, layer_y, "add without a sum");
  rms(nk::silu_gate(r.x, r.weight), r.weight, r.y);
  expect_near(r.y, rms_y, "silu_gate");

  std::vector<std::int8_t> values(4);
  Floats scales(1);
  rms(r.x, r.weight, nk::quantize_int8(values, scales));
  expect(values[0] == 32 && values[3] == 127, "quantize_int8");
  expect_near(scales, {1.460593 / 127}, "its scale");
  std::vector<nk::BlockQ8_0> blocks(1);
  rms(Floats(32, 5), nk::none, nk::quantize_q8_0(blocks));
  expect(blocks[0].values[31] == 127 && blocks[0].scale == nk::float16(1.0F / 127), "Q8_0");
}

void eigen(const Row& r) {
  Eigen::MatrixXf m(1, 4);
  m << 1, 2, 3, 4;
  rms(nk::view(m), r.weight, nk::view(m));
  expect_near(m.data(), rms_y, "an Eigen matrix");
  Eigen::Tensor<float, 2> tensor(1, 4);
  rms(nk::view(m.block(0, 0, 1, 4)), r.weight, nk::view(tensor));
  expect_near(tensor.data(), rms_y, "an Eigen tensor");

  const Eigen::MatrixXf matrix = Eigen::MatrixXf::Identity(4, 2);
  const Eigen::VectorXf bias = Eigen::VectorXf::Ones(2);
  Eigen::MatrixXf out(1, 2);
  rms(r.x, r.weight, nk::linear(matrix, bias, out));
  expect_near(out.data(), {1.365148, 1.730297}, "linear");
}

struct Spinning {
  static constexpr bool wakes_quickly = true;
  std::size_t tasks = 0;

  template <class Task> void operator()(std::size_t count, const Task& task) {
    for (std::size_t i = 0; i < count; ++i, ++tasks) task(i);
  }
};

void threads(const Row& r) {
  constexpr int rows = 1 << 18;
  Floats y(std::size_t{4} * rows);
  const auto run = [&](const auto& option, const char* what) {
    y.assign(y.size(), 0);
    rms(nk::view(r.x.data(), {rows, 4}, {0, 1}), r.weight, nk::view(y.data(), {rows, 4}), option);
    expect_near(&y[y.size() - 4], rms_y, what);
  };
  run(nk::on(nk::OpenMP{2}), "OpenMP");
  run(nk::on(nk::OpenMP{}), "OpenMP's own number");
  Eigen::ThreadPool pool(2);
  run(nk::on(nk::EigenPool{pool}), "EigenPool");
  Spinning own;
  run(nk::on(own), "an executor");
  expect(own.tasks > 1 && nk::OpenMP::wakes_quickly, "its tasks");
}

void shards(Row r) {
  const auto half = [](auto& values, int shard) {
    return nk::view(values.data() + std::ptrdiff_t{2} * shard, {2});
  };
  std::vector<nk::Moments> moments(1);
  std::vector<nk::GradientSums> sums(1);
  for (int s = 0; s < 2; ++s) {
    nk::Moments own[1];
    nk::partial_moments(layer, half(r.x, s), own);
    moments[0] = nk::merge(moments[0], own[0]);
  }
  const nk::Moments& all = moments[0];
  expect_near(std::vector{all.count, all.mean + all.mean_low, all.deviation}, {4, 2.5, 1.118034},
              "Moments");
  for (int s = 0; s < 2; ++s) {
    nk::GradientSums own[1];
    nk::partial_sums(layer.backward(), half(r.dy, s), half(r.x, s), half(r.weight, s), moments,
                     own);
    sums[0] = nk::merge(sums[0], own[0]);
  }
  expect_near(std::vector{sums[0].gradient, sums[0].projection}, {1, -1.341641}, "GradientSums");
  for (int s = 0; s < 2; ++s) {
    layer(half(r.x, s), half(r.weight, s), half(r.bias, s), half(r.y, s), nk::merged(moments));
    layer.backward()(half(r.dy, s), half(r.x, s), half(r.weight, s), half(r.dx, s),
                     half(r.dweight, s), half(r.dbias, s), nk::merged(moments, sums));
  }
  expect_near(r.y, layer_y, "merged moments");
  expect_near(r.dx, layer_dx, "merged sums");
}

void errors_and_backend(Row r) {
  std::string message;
  try {
    layer(r.x, Floats(3), r.bias, r.y);
  } catch (const nk::Error& error) {
    message = static_cast<const std::invalid_argument&>(error).what();
  }
  expect(message == "normkit::LayerNorm: weight has shape [3], but axis 0 of x [4] needs [4]",
         "Error");
  expect(std::strlen(nk::backend()) > 0, "backend");
}

}  // namespace

int main() {
  layer_norm({});
  rms_norm({});
  group_and_scale_norm({});
  axes_and_views({});
  types_and_conventions({});
  fusions({});
  eigen({});
  threads({});
  shards({});
  errors_and_backend({});
  return failures;
}
