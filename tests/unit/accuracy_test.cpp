// The accuracy promise and the NaN promise, on rows.
#include "support/capture.hpp"
#include "support/generate.hpp"
#include "support/harness.hpp"
#include "support/reference.hpp"

namespace test {
namespace {

testing::AssertionResult is_accurate_saved_or_not(Problem p) {
  const Expectations expected = expectations(p);
  run(p);
  if (auto result = matches(p, expected); !result) return result;
  p.reads_statistics = true;
  backward(p);
  return matches(p, expected);
}

TEST(Accuracy, EveryWidthAndType) {
  Random random(1);
  Shape widths(130);
  std::iota(widths.begin(), widths.end(), 1);
  widths.insert(widths.end(), {255, 256, 257, 384, 511, 576, 768, 1024, 1600, 4096, 5120, 8193});
  for (const Types& types : all_types) {
    for (const Norm norm : both_norms) {
      for (const Index width : widths) {
        ASSERT_TRUE(
            is_accurate_saved_or_not(rows(norm, types, {width > 130 ? 3 : 5, width}, random)));
      }
    }
  }
}

TEST(Accuracy, EveryNumberOfRows) {
  Random random(2);
  for (Index count = 1; count <= 70; ++count) {
    for (const Index width : {7, 300}) {
      ASSERT_TRUE(is_accurate(rows(Norm::layer, Dtype::f32, {count, width}, random)));
    }
  }
}

// Odd and even numbers of lines, on both sides of the choice between transposing and strips.
TEST(Accuracy, TransposedTensors) {
  Random random(21);
  for (const Types& types : all_types) {
    for (const Index count : {2, 3, 5, 8, 17, 23, 67}) {
      for (const Index width : {7, 19, 613}) {
        const Problem p = rows(count == 8 ? Norm::rms : Norm::layer, types, {count, width}, random);
        ASSERT_TRUE(is_accurate(transposed(p)));
        ASSERT_TRUE(is_accurate(transposed(p, {&Problem::x})));
        ASSERT_TRUE(is_accurate(transposed(p, {&Problem::y, &Problem::dx})));
      }
    }
  }
}

// Several bands, strips that end inside a group, more groups than a batch, and a single group,
// whose positions make one line, or several with and without a rest.
TEST(Accuracy, ChannelsLast) {
  Random random(20);
  for (const auto& [shape, groups] : {std::pair(Shape{2, 150, 320}, 32),
                                      {{1, 70, 700}, 7},
                                      {{3, 5, 600}, 300},
                                      {{2, 40, 1280}, 32},
                                      {{40, 50, 3}, 1},
                                      {{2, 1000, 3}, 1},
                                      {{2, 333, 5}, 1},
                                      {{3, 1024, 3}, 1},
                                      {{2, 1100, 3}, 1},
                                      {{3, 150, 24}, 1}}) {
    for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f64}) {
      Problem p = grouped(random.tensor(dtype, shape, random.pick({0, 30})), -1, groups, random);
      const Index skipped = random.below(16);  // so that the outputs need a head
      for (Tensor* output : {&p.y, &p.dx})
        *output = Tensor(dtype, {shape[0], shape[1], shape[2] + 16}).slice(2, skipped, shape[2]);
      ASSERT_TRUE(is_accurate(p));
    }
  }
}

// Runs of several chunks, more of them than a tile has, one to a group, and short ones of few and
// of many samples.
TEST(Accuracy, ChannelsFirst) {
  Random random(22);
  for (const auto& [shape, groups] : {std::pair(Shape{2, 6, 1100}, 2),
                                      {{2, 210, 17}, 3},
                                      {{3, 40, 7, 7}, 40},
                                      {{3, 40, 4, 4}, 5},
                                      {{3, 64, 2, 2}, 8},
                                      {{140, 12, 2}, 3},
                                      {{70, 12, 3}, 3},
                                      {{70, 300, 5}, 1}}) {
    for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f64}) {
      Problem p = grouped(random.tensor(dtype, shape), 1, groups, random);
      ASSERT_TRUE(is_accurate_saved_or_not(p));
      Shape spaced = p.x.strides;
      for (Index& stride : spaced) stride *= 2;
      p.dy = Tensor(dtype, shape, spaced).fill(p.dy.values());
      ASSERT_TRUE(is_accurate(p));
    }
  }
}

// The last tile of each group lies within one channel, and so has one weight.
TEST(Accuracy, ChannelsFirstThatEndInAShortTile) {
  Random random(26);
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f64}) {
    EXPECT_TRUE(
        is_accurate_saved_or_not(grouped(random.tensor(dtype, {17, 206, 5}), 1, 2, random)));
  }
}

// A dy that repeats over the channels makes lines of several of them, though they are first.
TEST(Accuracy, ChannelsFirstWithOneDyForAll) {
  Random random(25);
  Problem p = grouped(random.tensor(Dtype::f32, {2, 74, 20}), 1, 2, random);
  p.weight = p.dweight = p.dbias = Tensor();
  p.dy = Tensor(Dtype::f32, p.x.shape, {20, 0, 1}).fill(p.dy.values());
  EXPECT_TRUE(is_accurate_saved_or_not(p));
}

// The gain that brings a group's sums into range must not reach its parameters' gradients.
TEST(Accuracy, ChannelsOfEveryMagnitudeInOneGroup) {
  Random random(23);
  for (const Exact spread : {1.0L, 1e-4L}) {
    for (const Exact large : {1.0L, 1e32L}) {
      for (const auto& [axis, shape] : {std::pair(1, Shape{2, 8, 40}), {2, {2, 150, 8}}}) {
        Problem p = grouped(random.tensor(Dtype::f32, shape), axis == 1 ? 1 : -1, 2, random);
        p.epsilon = 1e-12;
        random.fill(p.x.slice(axis, 0, 4), 0, spread);
        random.fill(p.dy.slice(axis, 0, 1), large, large);
        random.fill(p.dy.slice(axis, 1, 1), 0, 1e-33L);
        ASSERT_TRUE(is_accurate_saved_or_not(p));
      }
    }
  }
}

// One for all channels, for each sample, for each position, and for each element.
TEST(Accuracy, ChannelsLastWithParametersOfEveryShape) {
  Random random(26);
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16}) {
    for (const Shape& shape :
         {Shape{1, 1, 1}, {2, 1, 1}, {2, 1, 160}, {1, 21, 160}, {2, 21, 160}}) {
      Problem p = grouped(random.tensor(dtype, {2, 21, 160}), -1, 8, random);
      for (Tensor* tensor : {&p.weight, &p.bias, &p.dweight, &p.dbias})
        *tensor = random.tensor(dtype, shape);
      ASSERT_TRUE(is_accurate_saved_or_not(p));
    }
  }
}

// Narrow groups keep a pivot of 0 up to a mean of two deviations, where the most cancels.
TEST(Accuracy, NarrowGroupsAtTheEdgeOfAPivot) {
  Random random(24);
  for (const Index width : {2, 3, 8, 16, 32, 48}) {
    const Problem p = rows(Norm::layer, Dtype::f32, {2000, width}, random);
    const Exact edge = std::sqrt(64.0L / static_cast<Exact>(std::max<Index>(width, 16)));
    for (Index row = 0; row < p.groups(); ++row) {
      const Tensor x = p.x.slice(0, row, 1);
      const Values n = reference::normalize({true, true, 0}, x.values()).n;
      const Exact scale = 2 + random.bell() / 4;
      x.fill([&](Index i) { return (n[i] + edge * 0.999L) * scale; });
    }
    ASSERT_TRUE(is_accurate_saved_or_not(p));
  }
}

TEST(Accuracy, HostileRowsSideBySide) {
  Random random(3);
  constexpr auto kinds = static_cast<Index>(Kind::not_finite);
  for (const Dtype dtype : all_dtypes) {
    for (const Norm norm : both_norms) {
      for (const Index width : {2, 5, 33, 768, 4096}) {
        Problem p = rows(norm, dtype, {2 * kinds, width}, random);
        p.epsilon = width == 33 ? 1e-60 : 1e-5;
        for (Index row = 0; row < 2 * kinds; ++row) {
          fill_as(static_cast<Kind>(row % kinds), p.x.slice(0, row, 1), random);
        }
        random.fill(p.dy.slice(0, 0, kinds), 1, 0x1p-8L);
        ASSERT_TRUE(is_accurate_saved_or_not(p));
        ASSERT_TRUE(is_accurate_saved_or_not(transposed(p)));
      }
    }
  }
}

// An error in the mean reaches an outlier's dx multiplied by its n, which is up to sqrt(width).
TEST(Accuracy, OutlierOverAnOffset) {
  Random random(4);
  for (const Index width : {60, 256, 1000, 4096, 50000}) {
    for (int attempt = 0; attempt < (width > 5000 ? 4 : 60); ++attempt) {
      const Problem p = rows(Norm::layer, Dtype::f32, {1, width}, random);
      const Exact offset = 1 + random.bell() / 4;
      const Exact outlier =
          std::sqrt(width) * (1 + std::abs(random.bell()) * (1 + attempt % 3 * 5));
      p.x.fill([&](Index i) { return i == 3 ? outlier : offset; });
      p.dy.fill({1 + random.bell() / 4});
      p.weight.fill({1});
      ASSERT_TRUE(is_accurate_saved_or_not(p)) << "attempt " << attempt;
    }
  }
}

TEST(Accuracy, EveryMagnitudeOfXAndDy) {
  Random random(5);
  for (const Norm norm : both_norms) {
    for (int x_power = -120; x_power <= 125; x_power += 7) {
      for (int dy_power = -140; dy_power <= 126; dy_power += 14) {
        if (dy_power - x_power > 120) continue;  // dx would not fit
        Problem p = rows(norm, Dtype::f32, {2, 70}, random);
        p.epsilon = 0;
        p.dweight = p.dbias = Tensor();
        random.fill(p.x, 0, std::ldexp(1.0L, x_power));
        random.fill(p.dy, std::ldexp(1.0L, dy_power), std::ldexp(0.25L, dy_power));
        ASSERT_TRUE(is_accurate_saved_or_not(p)) << "x 2^" << x_power << ", dy 2^" << dy_power;
      }
    }
  }
}

TEST(Accuracy, TheEndsOfTheRange) {
  Random random(6);
  for (const auto& [dtype, top] :
       {std::pair(Dtype::f32, 3.4e38L), std::pair(Dtype::f64, 1.79e308L)}) {
    for (const Norm norm : both_norms) {
      const Problem p = rows(norm, dtype, {2, 300}, random);
      p.x.fill([&, top = top](Index i) { return i % 150 == 0 ? -top : top; });
      ASSERT_TRUE(is_accurate_saved_or_not(p));
    }
  }
}

TEST(Accuracy, ConstantGroupsGiveExactlyTheBias) {
  Random random(7);
  for (const Dtype dtype : {Dtype::f32, Dtype::f64, Dtype::bf16}) {
    for (const double epsilon : {1e-5, 1e-12, 1e-44, 1e-200}) {
      for (const Exact value : {0.0L, 1e-42L, 1e-30L, 1e-3L, 0.1L, 1234.0L, 1e19L, -3e38L}) {
        for (const Index width : {1, 3, 100, 777}) {
          Problem p = rows(Norm::layer, dtype, {4, width}, random);
          p.epsilon = epsilon;
          p.x.fill({value});
          for (const Problem& each : {p, transposed(p)}) {
            forward(each);
            ASSERT_TRUE(is_near(each.y, p.bias.values(), 0)) << value << "\n" << each.describe();
          }
        }
      }
    }
  }
}

TEST(Accuracy, ManyRowsOfOneGradient) {
  Random random(8);
  const Problem p = rows(Norm::layer, Dtype::f32, {40000, 5}, random);
  p.x.fill({1, 2, 3, 5, 8});
  p.dy.fill({0.1L});
  EXPECT_TRUE(is_accurate(p));
  EXPECT_TRUE(is_accurate(transposed(p)));
}

TEST(NotANumber, StaysInItsGroup) {
  Random random(9);
  for (const Types& types : all_types) {
    for (const Norm norm : both_norms) {
      for (const Exact poison : {Exact{NAN}, HUGE_VALL, -HUGE_VALL}) {
        const Problem dense = rows(norm, types, {20, 37}, random);
        for (const Problem& p : {dense, transposed(dense)}) {
          random.fill(p.x);
          ASSERT_TRUE(is_accurate_saved_or_not(p));
          const auto others = [&] {
            return p.y.slice(0, 0, 9).bits() + p.y.slice(0, 10, 10).bits() +
                   p.dx.slice(0, 0, 9).bits() + p.dx.slice(0, 10, 10).bits();
          };
          const std::string clean = others();
          p.x.slice(0, 9, 1).slice(1, random.below(37), 1).fill({poison});
          ASSERT_TRUE(is_accurate_saved_or_not(p));
          for (const Tensor& poisoned : {p.y.slice(0, 9, 1), p.dx.slice(0, 9, 1), p.dweight}) {
            ASSERT_TRUE(is_near(poisoned, {NAN}, 0));
          }
          ASSERT_TRUE(others() == clean);
        }
      }
    }
  }
}

TEST(Invariance, LayerNormIgnoresShiftAndScale) {
  Random random(10);
  Problem p = rows(Norm::layer, Dtype::f32, {3, 200}, random);
  p.epsilon = 0;
  p.x.fill([&](Index) { return random.below(512); });  // the changes below are exact on these
  forward(p);
  const Values before = p.y.values();
  const Values x = p.x.values();
  p.x.fill([&](Index i) { return 3 * x[i] + 1e6L; });
  forward(p);
  EXPECT_TRUE(is_near(p.y, before, 4e-6L));
}

TEST(Invariance, DxIsOrthogonalToOnesAndToTheNormalizedRow) {
  Random random(11);
  Problem p = rows(Norm::layer, Dtype::f32, {1, 500}, random);
  p.epsilon = 0;
  backward(p);
  const Values dx = p.dx.values();
  const Values n = reference::normalize({true, true, 0}, p.x.values()).n;
  EXPECT_GT(std::inner_product(dx.begin(), dx.end(), dx.begin(), 0.0L), 100);
  EXPECT_LT(std::abs(std::accumulate(dx.begin(), dx.end(), 0.0L)), 2e-5);
  EXPECT_LT(std::abs(std::inner_product(dx.begin(), dx.end(), n.begin(), 0.0L)), 2e-5);
}

// The reference's gradients against differences of its own forward.
TEST(Reference, AgreesWithFiniteDifferences) {
  Random random(12);
  for (const Norm norm : {Norm::layer, Norm::rms, Norm::scale}) {
    Problem p = rows(norm, Dtype::f64, {2, 7}, random);
    p.epsilon = 0.1;
    const auto loss = [&] {
      const Values y = expectations(p).y.exact;
      const Values dy = p.dy.values();
      return std::inner_product(y.begin(), y.end(), dy.begin(), 0.0L);
    };
    const Expectations e = expectations(p);
    for (const auto& [input, gradient] :
         {std::pair(p.x, e.dx), std::pair(p.weight, e.dweight), std::pair(p.bias, e.dbias)}) {
      const Values values = input.values();
      constexpr Exact step = 0x1p-20L;
      for (Index i = 0; i < input.size(); ++i) {
        input.fill([&](Index k) { return values[k] + (k == i ? step : 0); });
        const Exact above = loss();
        input.fill([&](Index k) { return values[k] - (k == i ? step : 0); });
        EXPECT_LT(std::abs((above - loss()) / (2 * step) - gradient.exact[i]), 1e-8);
      }
      if (input) input.fill(values);
    }
  }
}

TEST(RealActivations, MatchPyTorchInFloat64) {
  for (const auto& [name, norm] :
       {std::pair("distilgpt2", Norm::layer), std::pair("smollm2", Norm::rms)}) {
    auto captured = read_capture(std::string("activations/") + name);
    Random random(13);
    Problem p = rows(norm, Dtype::f32, captured["x"].shape, random);
    p.epsilon = static_cast<double>(captured["epsilon"].values()[0]);
    p.x = captured["x"];
    p.dy = captured["dy"];
    p.weight = captured["weight"];
    p.bias = captured["bias"];
    Expectations expected = expectations(p);
    expected.y.exact = captured["y"].values();
    expected.dx.exact = captured["dx"].values();
    expected.dweight.exact = captured["dweight"].values();
    expected.dbias.exact = captured["dbias"].values();
    run(p);
    EXPECT_TRUE(matches(p, expected)) << name;
  }
}

}  // namespace
}  // namespace test
