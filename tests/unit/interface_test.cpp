// The spellings that users write, and the recipes of docs/models.md.
#include <array>
#include <normkit/normkit.hpp>

#include "support/capture.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

static_assert(std::is_trivially_copyable_v<nk::LayerNorm<float>> &&
              std::is_trivially_copyable_v<nk::View<float>>);
static_assert(std::is_trivially_copyable_v<nk::float16> && sizeof(nk::float16) == 2 &&
              sizeof(nk::bfloat16) == 2);
static_assert(!std::is_convertible_v<float, nk::bfloat16> &&
              std::is_convertible_v<nk::bfloat16, float>);
static_assert(!std::is_default_constructible_v<nk::RMSNorm<float>>);
static_assert(std::is_convertible_v<nk::View<float>, nk::View<const float>>);
static_assert(!std::is_convertible_v<nk::View<const float>, nk::View<float>>);
static_assert(std::is_base_of_v<std::invalid_argument, nk::Error>);

constexpr auto gemma = nk::RMSNorm<float>{1e-6}.one_plus_weight().round_before_weight();
static_assert(std::is_same_v<decltype(gemma.backward()), nk::RMSNormBackward<float>>);
static_assert(gemma.backward().epsilon() == 1e-6);

TEST(Interface, ViewsTakeAnyIntegers) {
  float data[24];
  const std::size_t two = 2;
  const short three = 3;
  const nk::View<const float> x = nk::view(data, {two, three, 4L}, {12U, -1, two});
  EXPECT_EQ(x.data(), data);
  EXPECT_EQ(x.rank(), 3);
  EXPECT_EQ(x.size(), 24);
  EXPECT_EQ(x.extent(-1), 4);
  EXPECT_EQ(x.stride(1), -1);
  EXPECT_EQ(nk::view(data, std::vector<int>{6, 4}).stride(0), 4);
  EXPECT_EQ(nk::view(data, std::array<std::size_t, 2>{6, 4}, std::vector<long>{1, 6}).stride(1), 6);
  const std::uint16_t foreign[] = {0x3c00, 0xc000};
  EXPECT_EQ(nk::view_as<nk::float16>(foreign, {2}).data(), static_cast<const void*>(foreign));
}

// An optimized call keeps such views in registers, and must rebuild them to leave the short way.
void on_temporary_views(const float* x, const float* w, float* y, Index rows, Index width,
                        Index pitch, Index parameters) {
  nk::LayerNorm<float>{1e-5}(nk::view(x, {rows, width}, {pitch, 1}), nk::view(w, {parameters}),
                             nk::view(w + 1, {width}), nk::view(y, {rows, width}));
}

TEST(Interface, TemporaryViewsServeEveryWay) {
  constexpr Index width = 96;
  for (const Index rows : {1, 3, 1500}) {
    for (const Index pitch : {width, width + 5}) {
      for (const float last : {1.F, 1e30F}) {
        std::vector<float> x(rows * pitch), w(width + 1), y(rows * width), expected(y.size());
        for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 23) - 11;
        for (std::size_t i = 0; i < w.size(); ++i) w[i] = static_cast<float>(i % 5) + 1;
        x[(rows - 1) * pitch] = last;
        const auto named_x = nk::view(x.data(), {rows, width}, {pitch, 1});
        const auto weight = nk::view(w.data(), {width}), bias = nk::view(w.data() + 1, {width});
        const auto named_y = nk::view(expected.data(), {rows, width});
        nk::LayerNorm<float>{1e-5}(named_x, weight, bias, named_y);
        on_temporary_views(x.data(), w.data(), y.data(), rows, width, pitch, width);
        EXPECT_EQ(y, expected);
        EXPECT_TRUE(is_refused(
            [&] { on_temporary_views(x.data(), w.data(), y.data(), rows, width, pitch, 7); },
            "weight has shape [7], but axis 1 of x [" + std::to_string(rows) + ", 96] needs [96]"));
      }
    }
  }
}

// The same for those of a source and a step, up to rank 4.
TEST(Interface, TemporaryViewsOfFusionsServeEveryWay) {
  constexpr Index heads = 2, width = 32;
  const nk::RMSNorm<float> norm{1e-5};
  for (const Index rows : {1, 3, 2100}) {
    for (const Index pitch : {width, width + 5}) {
      for (const float last : {1.F, 1e30F}) {
        std::vector<float> x(rows * heads * pitch), t(x.size()), y(rows * heads * width);
        for (std::size_t i = 0; i < x.size(); ++i)
          x[i] = static_cast<float>(i % 23) - 11, t[i] = static_cast<float>(i % 7);
        x[(rows * heads - 1) * pitch] = last;
        std::vector<float> sum(y.size()), expected(y.size()), expected_sum(y.size());
        const auto row = nk::view(t.data(), {width});
        const auto source =
            nk::add(nk::view(x.data(), {rows, heads, width}, {heads * pitch, pitch, 1}), row,
                    nk::view(expected_sum.data(), {rows, heads, width}));
        const auto steps = nk::then(nk::plus(nk::view(t.data(), {rows, heads, width})));
        norm(source, row, nk::view(expected.data(), {rows, heads, width}), steps);

        const auto on_temporaries = [&](Index added) {
          norm(nk::add(nk::view(x.data(), {1, rows, heads, width}, {0, heads * pitch, pitch, 1}),
                       nk::view(t.data(), {width}), nk::view(sum.data(), {1, rows, heads, width})),
               nk::view(t.data(), {width}), nk::view(y.data(), {1, rows, heads, width}),
               nk::then(nk::plus(nk::view(t.data(), {1, rows, heads, added}))));
        };
        on_temporaries(width);
        EXPECT_EQ(y, expected);
        EXPECT_EQ(sum, expected_sum);
        EXPECT_TRUE(is_refused([&] { on_temporaries(7); },
                               "has shape [1, " + std::to_string(rows) + ", 2, 7], but needs"));
      }
    }
  }
}

TEST(Interface, ParametersMayHaveLeadingOnesUpToTheRankOfX) {
  std::vector<float> x(24), w(12), y(24), expected(24);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = w[i / 2] = static_cast<float>(i * i % 11);
  const auto call = [&](int first, const std::vector<int>& shape, std::vector<float>& out) {
    std::fill(out.begin(), out.end(), NAN);
    const auto parameter = nk::view(w.data(), shape);
    nk::LayerNorm<float, nk::dynamic>{1e-5, nk::Axes{first, -1}}(
        nk::view(x.data(), {2, 3, 4}), parameter, parameter, nk::view(out.data(), {2, 3, 4}));
  };
  for (const auto& shape : {std::vector{1, 4}, {1, 1, 4}})
    EXPECT_EQ((call(2, shape, y), y), (call(2, {4}, expected), expected));
  EXPECT_EQ((call(1, {1, 3, 4}, y), y), (call(1, {3, 4}, expected), expected));
  for (const auto& shape : {std::vector{1, 1, 1, 4}, {4, 1}, {1, 2, 2}, {2, 4}})
    EXPECT_TRUE(is_refused([&] { call(2, shape, y); }, "weight has shape"));
  EXPECT_TRUE(is_refused([&] { call(1, {3, 1, 4}, y); }, "weight has shape"));
}

TEST(Interface, ContainersAndNone) {
  const std::vector<float> x = {2, 4, 6, 8};
  const std::array<float, 4> weight = {2, 2, 2, 2};
  float y[4];
  std::array<float, 1> rstd{};
  constexpr nk::LayerNorm<float> norm{0};
  norm(x, weight, nk::none, y, nk::stats(nk::none, rstd));
  EXPECT_NEAR(y[3], 6 / std::sqrt(5.0), 1e-6);
  EXPECT_NEAR(rstd[0], 1 / std::sqrt(5.0), 1e-7);

  std::vector<float> dbias(4);
  const nk::LayerNormBackward<float> grad{0};
  grad(x, x, nk::none, nk::none, nk::none, dbias);
  EXPECT_EQ(dbias, x);
}

TEST(Interface, BackwardReadsSavedStatistics) {
  Random random(1);
  for (const Norm norm : both_norms) {
    Problem p = rows(norm, Dtype::f32, {1, 40}, random);
    p.reads_statistics = true;
    run(p);
    Values doubled = p.dweight.values();
    for (Exact& value : doubled) value *= 2;
    p.rstd.fill({2 * p.rstd.values()[0]});
    backward(p);
    EXPECT_TRUE(is_near(p.dweight, doubled, 0));
  }
}

Problem over_axes(Norm norm, int first, int last, const Shape& shape, const Shape& parameters) {
  Random random(2);
  Problem p;
  p.norm = norm;
  p.first = first;
  p.last = last;
  p = with_tensors(p, random.tensor(Dtype::f32, shape, 0.5), random);
  p.weight = random.tensor(Dtype::f32, parameters, 1, 0.2);
  if (p.centred()) p.bias = random.tensor(Dtype::f32, parameters);
  return p;
}

// Checks a call on the problem's tensors against the problem's own axes.
template <class Call> testing::AssertionResult agrees(const Problem& p, Call call) {
  const Expected expected = expectations(p).y;
  call(p.x.view<const float>(), p.weight.optional<const float>(), p.bias.optional<const float>(),
       p.y.view<float>());
  return matches("y", p.y, expected);
}

TEST(Interface, AddedGradientMayBeEmpty) {
  std::vector<float> x{1, 2, 3, 4}, dy(4, 1), plain(4), dx(4);
  std::optional<nk::View<float>> added;
  const auto grad = nk::RMSNorm<float>{0}.backward();
  grad(dy, x, nk::none, plain, nk::none, nk::add_gradient(added));
  EXPECT_NEAR(plain[0], 0.243432, 1e-6);
  added = nk::view(x.data(), {4});
  grad(dy, x, nk::none, dx, nk::none, nk::add_gradient(added));
  for (int i = 0; i < 4; ++i) EXPECT_NEAR(dx[i], plain[i] + x[i], 1e-6);
}

TEST(Interface, GateAfterTheNorm) {
  const float x[] = {1, 2, 3, 4}, z[] = {-1, 0.5, 1, 2},
              wanted[] = {-0.098204F, 0.227290F, 0.800835F, 2.572973F};
  float y[4];
  nk::RMSNorm<float>{1e-6}(x, nk::none, y, nk::then(nk::times_silu(z)));
  for (int i = 0; i < 4; ++i) EXPECT_NEAR(y[i], wanted[i], 1e-6);
}

TEST(Interface, UnroundedSumOutlivesItsOverflow) {
  const std::vector<nk::float16> x(4, nk::float16(40000));
  std::vector<nk::float16> sum(4), y(4);
  nk::RMSNorm<nk::float16>{1e-6}(nk::add(x, x, sum).unrounded(), nk::none, y);
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(float{y[i]}, 1);
    EXPECT_EQ(sum[i].bits, 0x7c00);
  }
}

TEST(Interface, AxesInTheType) {
  EXPECT_TRUE(
      agrees(over_axes(Norm::layer, 1, 1, {2, 5, 3, 4}, {5}), nk::LayerNorm<float, 1>{1e-5}));
  EXPECT_TRUE(agrees(over_axes(Norm::layer, 1, 3, {2, 5, 3, 4}, {5, 3, 4}),
                     nk::LayerNorm<float, 1, -1>{1e-5}));
  EXPECT_TRUE(agrees(over_axes(Norm::layer, 1, 2, {2, 5, 3, 4}, {5, 3}),
                     nk::LayerNorm<float, nk::dynamic>{1e-5, nk::Axes{std::size_t{1}, -2}}));
}

TEST(Interface, QkNormInPlaceInsideOneBuffer) {
  Random random(3);
  const Tensor qkv = random.tensor(Dtype::bf16, {9, 12, 64});
  const std::string v_before = qkv.slice(1, 8, 4).bits();
  for (const Index first_head : {0, 4}) {
    Problem p = rows(Norm::rms, Dtype::bf16, {9, 4, 64}, random);
    p.x = p.y = qkv.slice(1, first_head, 4);
    const Expected expected = expectations(p).y;
    forward(p);
    EXPECT_TRUE(matches("y", p.y, expected));
  }
  Problem q_to_k = rows(Norm::rms, Dtype::bf16, {9, 4, 64}, random);
  q_to_k.x = qkv.slice(1, 0, 4);
  q_to_k.y = qkv.slice(1, 4, 4);
  EXPECT_TRUE(is_accurate(q_to_k));
  EXPECT_TRUE(qkv.slice(1, 8, 4).bits() == v_before);
}

TEST(Recipes, InstanceNorm) {
  Problem p = over_axes(Norm::group, 1, 1, {2, 6, 5, 5}, {1, 6, 1, 1});
  p.channel_groups = 6;
  EXPECT_TRUE(agrees(p, nk::LayerNorm<float, 2, -1>{1e-5}));
}

TEST(Recipes, BatchNormInTraining) {
  constexpr Index n = 4, c = 3, hw = 10;
  Problem p = over_axes(Norm::layer, 1, 2, {c, n, hw}, {c, 1, 1});
  p.x.strides = p.y.strides = {hw, c * hw, 1};
  ASSERT_TRUE(agrees(p, nk::LayerNorm<float, 1, -1>{1e-5}));
  // In NCHW memory, each channel of y has the channel's bias as its mean.
  const Values bias = p.bias.values();
  Values sums(c);
  for (Index i = 0; i < n * c * hw; ++i) sums[i / hw % c] += p.y.view<float>().data()[i];
  for (Index channel = 0; channel < c; ++channel)
    EXPECT_LT(std::abs(sums[channel] / (n * hw) - bias[channel]), 1e-6);
}

TEST(Recipes, ScaledWeightStandardization) {
  constexpr Index fan_in = Index{3} * 3 * 3;
  Problem p = over_axes(Norm::layer, 1, 3, {4, 3, 3, 3}, {4, 1, 1, 1});
  p.bias = Tensor();
  p.epsilon = 1e-12;
  p.weight.fill({2 / std::sqrt(Exact{fan_in})});
  ASSERT_TRUE(agrees(p, nk::LayerNorm<float, 1, -1>{1e-12}));
  const Values filter = p.y.slice(0, 1, 1).values();
  EXPECT_LT(std::abs(std::inner_product(filter.begin(), filter.end(), filter.begin(), 0.0L) - 4),
            1e-5);
}

TEST(Recipes, AdaptiveLayerNorm) {
  Problem p = over_axes(Norm::layer, 2, 2, {3, 7, 40}, {3, 1, 40});
  p.one_plus_weight = true;
  EXPECT_TRUE(agrees(p, nk::LayerNorm<float>{1e-5}.one_plus_weight()));
}

TEST(Recipes, GroupedRmsNorm) {
  EXPECT_TRUE(
      agrees(over_axes(Norm::rms, 2, 2, {5, 4, 16}, {1, 4, 16}),
             [](auto x, auto weight, auto, auto y) { nk::RMSNorm<float>{1e-5}(x, weight, y); }));
}

TEST(Recipes, LayerNormWithoutParameters) {
  Problem p = over_axes(Norm::layer, 1, 1, {5, 40}, {40});
  p.weight = p.bias = Tensor();
  EXPECT_TRUE(agrees(
      p, [](auto x, auto, auto, auto y) { nk::LayerNorm<float>{1e-5}(x, nk::none, nk::none, y); }));
}

TEST(Recipes, ScaleNormWithANumberForItsGain) {
  const std::vector<float> x = {3, 4};
  std::vector<float> y(2);
  nk::ScaleNorm<float>{0}(x, 10, y);
  EXPECT_FLOAT_EQ(y[0], 6);
  nk::ScaleNorm<float>{75}(x, 1.0, y);
  EXPECT_FLOAT_EQ(y[1], 0.4F);
}

// Each row of "Match your model", against what that library's own module gave in bf16.
TEST(Models, MatchTheirLibraries) {
  using T = nk::bfloat16;
  const auto check = [](const std::string& name, auto norm, double least_share) {
    auto captured = read_capture("conventions/" + name);
    const Tensor y = captured["y"].like(Dtype::bf16);
    const auto x = captured["x"].view<const T>();
    const auto weight = captured["weight"].view<const T>();
    if constexpr (std::is_same_v<decltype(norm), nk::RMSNorm<T>> ||
                  std::is_same_v<decltype(norm), nk::RMSNorm<T, 1, -1>>) {
      norm(x, weight, y.view<T>());
    } else {
      norm(x, weight, captured["bias"].optional<const T>(), y.view<T>());
    }
    const Values ours = y.values();
    const Values theirs = captured["y"].values();
    double equal = 0;
    for (std::size_t i = 0; i < ours.size(); ++i) {
      equal += ours[i] == theirs[i] ? 1 : 0;
      ASSERT_LE(std::abs(ours[i] - theirs[i]), 0x1p-7 * std::abs(theirs[i]) + 1e-6) << name;
    }
    const double share = equal / static_cast<double>(ours.size());
    std::printf("%-12s %.2f%% of %zu bit-equal\n", name.c_str(), 100 * share, ours.size());
    EXPECT_GE(share, least_share) << name;
  };
  constexpr double nearly_all = 0.999;
  check("gpt2", nk::LayerNorm<T>{1e-5}, nearly_all);
  check("bert", nk::LayerNorm<T>{1e-12}, nearly_all);
  check("t5", nk::RMSNorm<T>{1e-6}.round_before_weight(), nearly_all);
  check("llama", nk::RMSNorm<T>{1e-6}.round_before_weight(), nearly_all);
  check("qwen3", nk::RMSNorm<T>{1e-6}.round_before_weight(), nearly_all);
  check("gemma", nk::RMSNorm<T>{1e-6}.one_plus_weight(), nearly_all);
  check("cohere", nk::LayerNorm<T>{1e-5}, nearly_all);
  check("olmo2", nk::RMSNorm<T>{1e-5}, nearly_all);
  check("convnext", nk::LayerNorm<T, 1>{1e-6}, nearly_all);
  check("torch_layer", nk::LayerNorm<T>{1e-5}, nearly_all);
  check("torch_rms", nk::RMSNorm<T>{0x1p-23}, nearly_all);
  check("onnx_layer", nk::LayerNorm<T, 1, -1>{1e-5}, nearly_all);
  check("onnx_rms", nk::RMSNorm<T, 1, -1>{1e-5}, nearly_all);
}

}  // namespace
}  // namespace test
