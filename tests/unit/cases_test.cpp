// Inputs on which widely used libraries go wrong, with the right answers written out.
// The rows about shards, threads, conversions and large indices are in those subjects' files.
#include "support/harness.hpp"

namespace test {
namespace {

// One row without parameters, at the usual epsilon, with dy = 1.
Problem row(Norm norm, const Values& x, Dtype dtype = Dtype::f32, Index width = 0) {
  Random random(1);
  Problem p = rows(norm, dtype, {1, width > 0 ? width : static_cast<Index>(x.size())}, random);
  p.epsilon = norm == Norm::layer ? 1e-5 : 1e-6;
  p.weight = p.bias = Tensor();
  p.x.fill(x);
  p.dy.fill({1});
  return p;
}

Problem with_epsilon(Problem p, double epsilon) {
  p.epsilon = epsilon;
  return p;
}

Tensor y_of(const Problem& p) {
  forward(p);
  return p.y;
}

TEST(Cases, Textbook) {
  for (const Values& x : {Values{1, 2, 3, 4}, Values{2, 4, 6, 8}}) {
    EXPECT_TRUE(is_near(y_of(row(Norm::layer, x)), {-1.342, -0.447, 0.447, 1.342}, 5e-4));
  }
  EXPECT_TRUE(is_near(y_of(row(Norm::layer, {10, 12, 9, 40, 11, 10})),
                      {-0.4818, -0.3011, -0.5721, 2.2281, -0.3914, -0.4818}, 6e-5));
  EXPECT_TRUE(is_near(y_of(row(Norm::layer, {1, 2, 3})), {-1.2247357, 0, 1.2247357}, 3e-7));
  EXPECT_TRUE(
      is_near(y_of(row(Norm::rms, {1, 2, 3, 4})), {0.365148, 0.730297, 1.095445, 1.460593}, 1e-6));
}

TEST(Cases, LargeMean) {
  EXPECT_TRUE(is_near(y_of(row(Norm::layer, {40000, 40001, 40002, 40003})),
                      {-1.3416354, -0.4472118, 0.4472118, 1.3416354}, 3e-7));
  const Problem p = row(Norm::layer, {0}, Dtype::f32, 4096);
  Random(2).fill(p.x, 1e6);
  EXPECT_TRUE(is_near(y_of(p), expectations(p).y.exact, 2e-6));
}

TEST(Cases, Constant) {
  EXPECT_TRUE(is_near(y_of(row(Norm::layer, {1234}, Dtype::f32, 256)), {0}, 0));
  EXPECT_TRUE(is_near(y_of(row(Norm::layer, {60000}, Dtype::bf16, 768)), {0}, 0));
  EXPECT_TRUE(is_near(y_of(with_epsilon(row(Norm::layer, {1}, Dtype::f16, 4), 1e-12)), {0}, 0));
  EXPECT_TRUE(is_near(y_of(with_epsilon(row(Norm::layer, {5, 5, 5, 5}), 0)), {NAN}, 0));
  EXPECT_TRUE(is_near(y_of(with_epsilon(row(Norm::rms, {0, 0, 0, 0}), 0)), {NAN}, 0));
}

TEST(Cases, WidthOne) {
  for (const bool saved : {false, true}) {
    Problem p = row(Norm::layer, {1e6});
    p.weight = Tensor::of(Dtype::f32, {1}, {2});
    p.bias = Tensor::of(Dtype::f32, {1}, {3});
    p.reads_statistics = saved;
    run(p);
    EXPECT_TRUE(is_near(p.y, {3}, 0));
    EXPECT_TRUE(is_near(p.dx, {0}, 0));
    EXPECT_TRUE(is_near(p.dweight, {0}, 0));
  }
}

TEST(Cases, SquaresOverflow) {
  EXPECT_TRUE(is_near(y_of(row(Norm::layer, {1e30, 2e30, 1e30, 2e30})), {-1, 1}, 3e-7));
  EXPECT_TRUE(is_near(y_of(row(Norm::rms, {1e19}, Dtype::f32, 512)), {1}, 3e-7));
  EXPECT_TRUE(is_near(y_of(row(Norm::rms, {1000}, Dtype::f16, 4)), {1}, 0));
}

TEST(Cases, EpsilonMatters) {
  const Problem p = row(Norm::rms, {1e-3}, Dtype::f32, 4);
  EXPECT_TRUE(is_near(y_of(with_epsilon(p, 1e-5)), {0.3015}, 5e-5));
  EXPECT_TRUE(is_near(y_of(with_epsilon(p, 1e-6)), {0.7071}, 5e-5));
}

TEST(Cases, GradientSumDoesNotStall) {
  Random random(3);
  const Problem p = rows(Norm::layer, Dtype::bf16, {4096, 24}, random);
  p.dy.fill({1});
  backward(p);
  EXPECT_TRUE(is_near(p.dbias, {4096}, 0));
}

TEST(Cases, RmsGradientIsNotCentred) {
  const Problem p = with_epsilon(row(Norm::rms, {1, 2, 3, 4}), 0);
  backward(p);
  EXPECT_TRUE(is_near(p.dx, {0.243432, 0.121716, 0, -0.121716}, 1e-6));
}

TEST(Cases, DxOverDy) {
  Problem p = with_epsilon(row(Norm::rms, {1, 0, 0, 0}), 1e-4);
  p.dy = p.dx = p.x;
  backward(p);
  EXPECT_TRUE(is_near(p.dx, {0.0007995, 0, 0, 0}, 4e-7));
}

TEST(Cases, OneRowAloneAndAmong256) {
  Random random(4);
  for (const Index width : {24, 768}) {
    const Problem batch = rows(Norm::layer, Dtype::f32, {256, width}, random);
    Problem alone = with_tensors(batch, batch.x.slice(0, 201, 1).copy(), random);
    alone.weight = batch.weight;
    alone.bias = batch.bias;
    EXPECT_TRUE(y_of(alone).bits() == y_of(batch).slice(0, 201, 1).bits());
  }
}

TEST(Cases, RoundingOrder) {
  Problem p = row(Norm::rms, {1, 2, 3, 4}, Dtype::bf16);
  p.weight = Tensor::of(Dtype::bf16, {4}, {1.09375});
  EXPECT_EQ(y_of(p).values()[0], 0.3984375);
  p.round_before_weight = true;
  EXPECT_EQ(y_of(p).values()[0], 0.400390625);
}

TEST(Cases, OnePlusWeightIsFormedInFloat) {
  Problem p = row(Norm::rms, {1, 2, 3, 4}, Dtype::bf16);
  p.weight = Tensor::of(Dtype::bf16, {4}, {0x1p-8});
  p.one_plus_weight = true;
  EXPECT_EQ(y_of(p).values()[0], 0.3671875);
}

TEST(Cases, ResidualGradientPassesThrough) {
  Problem p = row(Norm::layer, {1, 2, 3, 7});
  p.dy.fill({0});
  p.added_gradient = Tensor::of(Dtype::f32, {1, 4}, {0.1, -2, 3e9, 4e-9});
  p.dresidual = p.dx.like(Dtype::f32);
  backward(p);
  EXPECT_TRUE(is_near(p.dx, p.added_gradient.values(), 0));
}

TEST(Cases, GroupedStatistics) {
  Random random(5);
  Problem p = rows(Norm::rms, Dtype::f32, {1, 2, 2}, random);
  p.epsilon = 1e-6;
  p.x.fill({1, 1, 3, 3});
  p.weight = Tensor();
  EXPECT_TRUE(is_near(y_of(p), {1}, 1e-6));
}

TEST(Cases, ClampedNorm) {
  for (const Exact unit : {1e-13L, 2e-13L}) {
    Problem p = with_epsilon(row(Norm::scale, {3 * unit, 4 * unit, 0, 0}), 1e-12);
    p.clamp_norm = true;
    EXPECT_TRUE(is_near(y_of(p), {unit * 3e12L, unit * 4e12L, 0, 0}, 2e-7));
  }
}

// Below epsilon the norm is a constant. From there on the result is that of an epsilon of 0.
TEST(Cases, ClampedNormInBothDirections) {
  Random random(3);
  for (const double epsilon : {1e-30, 1e-12, 5.0, 1e20}) {
    for (int variant = 0; variant < 8; ++variant) {
      const Dtype dtype = variant < 4 ? Dtype::f32 : Dtype::f64;
      Problem p = rows(Norm::scale, dtype, {21, 40}, random);
      if (variant % 2 == 1) p.x = Tensor(dtype, {21, 40}, {1, 21});
      p.weight.fill({2});
      p.reads_statistics = variant % 4 >= 2;
      const Values sizes = {0, 1e-5, 0.999, 1.0005, 3, 1e4, 0.5};
      p.x.fill([&](Index i) {
        return sizes[i / 40 % 7] * epsilon * (i % 3 == 0 ? -1 : 1) / std::sqrt(40.0L);
      });
      p.epsilon = 0;
      Expectations expected = expectations(p);
      const Values x = p.x.values(), dy = p.dy.values();
      const Exact bound = dtype == Dtype::f32 ? 1e-6 : 1e-14;
      Exact dgain = 0;
      for (std::size_t i = 0; i < x.size(); ++i) {
        if (sizes[i / 40 % 7] < 1) {
          expected.y.exact[i] = 2 * x[i] / epsilon, expected.y.bound[i] = bound;
          expected.dx.exact[i] = 2 * dy[i] / epsilon, expected.dx.bound[i] = 8 * bound / epsilon;
        }
        dgain += dy[i] * expected.y.exact[i] / 2;
      }
      p.epsilon = epsilon, p.clamp_norm = true;
      run(p);
      ASSERT_TRUE(matches("y", p.y, expected.y)) << p.describe();
      ASSERT_TRUE(matches("dx", p.dx, expected.dx)) << p.describe();
      ASSERT_TRUE(is_near(p.dweight, {dgain}, 100 * bound)) << p.describe();
    }
  }
}

TEST(Cases, InPlaceOnAParameterOfXsShape) {
  Random random(4);
  for (const Shape& strides : {Shape{70, 1}, Shape{1, 9}, Shape{140, 2}}) {
    Problem p = rows(Norm::layer, Dtype::f32, {9, 70}, random);
    p.y = p.bias = random.fill(Tensor(Dtype::f32, {9, 70}, strides));
    p.dbias = p.bias.like(Dtype::f32);
    const Expectations expected = expectations(p);
    forward(p);
    EXPECT_TRUE(matches("y", p.y, expected.y));
  }
}

TEST(Cases, ParametersBroadcastFromTheRight) {
  Random random(5);
  for (const auto& [axis, shape] :
       {std::pair(-1, Shape{1}), {-1, {4, 20}}, {-1, {4, 1}}, {1, {1}}, {1, {4, 1}}}) {
    Problem p;
    p.first = p.last = axis;
    p = with_tensors(p, random.tensor(Dtype::f32, {6, 4, 20}), random);
    Shape full = shape;
    full.insert(full.begin(), 3 - shape.size(), 1);
    for (Tensor* tensor : {&p.weight, &p.bias, &p.dweight, &p.dbias})
      *tensor = random.tensor(Dtype::f32, full);
    ASSERT_TRUE(is_accurate(p));
    const std::string wanted = p.bits();
    for (Tensor* tensor : {&p.weight, &p.bias})
      *tensor = Tensor::of(Dtype::f32, shape, tensor->values());
    for (Tensor* tensor : {&p.dweight, &p.dbias}) *tensor = Tensor(Dtype::f32, shape);
    p.y.fill({7}), p.dx.fill({7});
    run(p);
    EXPECT_TRUE(p.bits() == wanted) << p.describe();
  }
}

TEST(Cases, ChannelsLast) {
  Random random(6);
  Problem p = grouped(random.tensor(Dtype::f32, {1, 32, 32, 32}, 100, 0.1), -1, 4, random);
  EXPECT_TRUE(is_accurate(p));
  p.weight = p.bias = Tensor();
  EXPECT_TRUE(is_near(y_of(p), expectations(p).y.exact, 2e-6));
}

TEST(Cases, TransposedViewHasTheBitsOfItsDenseCopy) {
  Random random(7);
  for (const Index width : {3, 50, 260, 774, 1030}) {
    const Problem dense = rows(Norm::layer, Dtype::f32, {200, width}, random);
    Problem transposed = dense;
    transposed.x = Tensor(Dtype::f32, {200, width}, {1, 200}).fill(dense.x.values());
    transposed.y = dense.y.like(Dtype::f32);
    EXPECT_TRUE(y_of(transposed).bits() == y_of(dense).bits()) << width;
  }
}

TEST(Cases, EmptyTensors) {
  Random random(8);
  for (const Shape& shape : {Shape{1, 0, 10}, Shape{3, 0}, Shape{0}}) {
    for (const bool accumulate : {false, true}) {
      Problem p = rows(Norm::layer, Dtype::f32, shape, random);
      p.accumulate = accumulate;
      for (const Tensor& output : {p.mean, p.rstd, p.dweight, p.dbias}) output.fill({7});
      p.x.data = p.y.data = p.dy.data = p.dx.data = nullptr;
      run(p);
      for (const Exact value : p.mean.values()) EXPECT_TRUE(std::isnan(value));
      for (const Exact value : p.rstd.values()) EXPECT_TRUE(std::isnan(value));
      EXPECT_EQ(p.dweight.values(), Values(shape.back(), accumulate ? 7 : 0));
      EXPECT_EQ(p.dbias.values(), p.dweight.values());
    }
  }
}

}  // namespace
}  // namespace test
