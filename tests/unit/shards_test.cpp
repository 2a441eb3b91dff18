// A norm in two halves, over unequal shards, against the reference on whole rows.
#include <cstring>
#include <normkit/shards.hpp>

#include "support/functors.hpp"
#include "support/generate.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

static_assert(std::is_trivially_copyable_v<nk::Moments> &&
              std::is_trivially_copyable_v<nk::GradientSums>);

std::vector<Problem> split(const Problem& whole, const Shape& widths) {
  std::vector<Problem> shards;
  Index first = 0;
  for (const Index width : widths) {
    Problem p = whole;
    for (Tensor* tensor : {&p.x, &p.weight, &p.bias, &p.y, &p.dy, &p.dx, &p.dweight, &p.dbias}) {
      if (*tensor)
        *tensor = tensor->slice(static_cast<int>(tensor->shape.size()) - 1, first, width);
    }
    shards.push_back(p);
    first += width;
  }
  return shards;
}

template <class Value, class Measure>
std::vector<Value> all_reduce(const std::vector<Problem>& shards, Measure measure) {
  std::vector<Value> total(shards[0].groups());
  std::vector<Value> part(total.size());
  for (const Problem& p : shards) {
    measure(p, part);
    for (std::size_t k = 0; k < total.size(); ++k) total[k] = nk::merge(total[k], part[k]);
  }
  return total;
}

template <class T, bool Centred> void run_sharded(const Problem& whole, const Shape& widths) {
  using Real = typename TypeSet<T>::Real;
  const std::conditional_t<Centred, nk::LayerNorm<T>, nk::RMSNorm<T>> norm{whole.epsilon};
  const auto v = [](const Tensor& tensor) { return tensor.view<T>(); };
  const Executor executor = threads(2);
  const auto on = nk::on(EagerExecutor{executor});
  const std::vector<Problem> shards = split(whole, widths);
  const auto moments = all_reduce<nk::Moments>(
      shards, [&](const Problem& p, auto& part) { nk::partial_moments(norm, v(p.x), part, on); });
  const auto sums = all_reduce<nk::GradientSums>(shards, [&](const Problem& p, auto& part) {
    nk::partial_sums(norm.backward(), v(p.dy), v(p.x), v(p.weight), moments, part, on);
  });
  for (const Problem& p : shards) {
    if constexpr (Centred) {
      norm(v(p.x), v(p.weight), v(p.bias), v(p.y), nk::merged(moments),
           nk::stats(p.mean.view<Real>(), p.rstd.view<Real>()), on);
      norm.backward()(v(p.dy), v(p.x), v(p.weight), v(p.dx), v(p.dweight), v(p.dbias),
                      nk::merged(moments, sums), on);
    } else {
      norm(v(p.x), v(p.weight), v(p.y), nk::merged(moments), nk::stats(p.rstd.view<Real>()), on);
      norm.backward()(v(p.dy), v(p.x), v(p.weight), v(p.dx), v(p.dweight),
                      nk::merged(moments, sums), on);
    }
  }
}

template <class T, bool Centred> void check_hostile_rows(Dtype dtype) {
  Random random(1);
  constexpr auto kinds = static_cast<Index>(Kind::count);
  for (const Shape& widths : {Shape{0, 1, 700, 30}, Shape{3, 2}, Shape{12000, 50}}) {
    for (const bool transposed : {false, true}) {
      const Index width = std::accumulate(widths.begin(), widths.end(), Index{0});
      if (transposed && width > 1000) continue;
      const Index count = 2 * kinds + (transposed ? 0 : 1);
      Problem p = rows(Centred ? Norm::layer : Norm::rms, dtype, {count, width}, random);
      if (transposed) p.x = Tensor(dtype, p.x.shape, {1, count});
      for (Index row = 0; row < count; ++row) {
        random.fill(p.x.slice(0, row, 1));
        fill_as(static_cast<Kind>(row % (transposed ? kinds : kinds - 1)), p.x.slice(0, row, 1),
                random);
      }
      run_sharded<T, Centred>(p, widths);
      ASSERT_TRUE(matches(p, expectations(p)));
    }
  }
}

TEST(Shards, HostileRows) {
  check_hostile_rows<float, true>(Dtype::f32);
  check_hostile_rows<double, true>(Dtype::f64);
  check_hostile_rows<nk::bfloat16, false>(Dtype::bf16);
}

TEST(Shards, SteepRowWithAHugeGradient) {
  Random random(1);
  Problem p = rows(Norm::rms, Dtype::f32, {1, 64}, random);
  p.epsilon = 1e-12;
  p.weight.fill({1});
  p.x.fill({5e-4, -5e-4});
  p.dy.fill([](Index i) { return i == 0 ? 3e31L : 0; });
  run_sharded<float, false>(p, {32, 32});
  EXPECT_NEAR(static_cast<double>(p.dx.values()[0]), 5.90624e34, 1e29);
  EXPECT_TRUE(matches("dx", p.dx, expectations(p).dx));
}

TEST(Shards, StatisticsAreOfTheWholeRow) {
  Random random(2);
  const Problem p = rows(Norm::rms, Dtype::f32, {1, 4}, random);
  p.x.fill({1, 1, 3, 3});
  p.weight.fill({1});
  run_sharded<float, false>(p, {2, 2});
  EXPECT_TRUE(is_near(p.y, {0.4472, 0.4472, 1.3416, 1.3416}, 5e-5));
}

TEST(Shards, FusedSourceIsStoredOnlyByTheSecondHalf) {
  const std::vector<float> x = {1, 2, 3};
  const std::vector<float> weight(3, 1);
  std::vector<float> stream = {2, 1, 0};
  std::vector<float> y(3);
  nk::Moments moments[1];
  const nk::RMSNorm<float> norm{0};
  nk::partial_moments(norm, nk::add(x, stream, stream), moments);
  EXPECT_EQ(stream[0], 2);
  norm(nk::add(x, stream, stream), weight, y, nk::merged(moments));
  EXPECT_EQ(stream, std::vector<float>(3, 3));
  EXPECT_FLOAT_EQ(y[1], 1);
}

TEST(Shards, MergeIsSymmetric) {
  Random random(3);
  for (int attempt = 0; attempt < 1000; ++attempt) {
    const auto any = [&] {
      return nk::Moments{static_cast<double>(1 + random.below(3)),
                         static_cast<double>(random.bell()), 0,
                         static_cast<double>(std::abs(random.bell()))};
    };
    const nk::Moments a = any();
    const nk::Moments b = any();
    ASSERT_EQ(nk::merge(a, b).mean, nk::merge(b, a).mean);
    ASSERT_EQ(nk::merge(a, b).deviation, nk::merge(b, a).deviation);
  }
}

TEST(Shards, BadMomentsAreRefused) {
  std::vector<float> x(8, 1);
  const std::vector<float> weight(4, 1);
  const auto rows = nk::view(x.data(), {2, 4});
  const nk::RMSNorm<float> norm{0};
  std::vector<nk::Moments> moments(3);
  EXPECT_TRUE(
      is_refused([&] { nk::partial_moments(norm, rows, moments); }, "moments has shape [3]"));
  moments.resize(2);
  EXPECT_TRUE(is_refused([&] { norm(rows, weight, rows, nk::merged(moments)); },
                         "counts 0 elements, but this shard alone has 4"));
  EXPECT_EQ(x, std::vector<float>(8, 1));
}

}  // namespace
}  // namespace test
