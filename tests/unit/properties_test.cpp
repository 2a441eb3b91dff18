// Seeded random problems. NORMKIT_TEST_CASES and NORMKIT_TEST_SEED choose how many and which.
#include <array>
#include <cfenv>
#include <normkit/detail/simd/targets.hpp>

#include "support/functors.hpp"
#include "support/generate.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

// A check returns nothing for a problem that it does not apply to.
using Outcome = std::optional<testing::AssertionResult>;

template <class Check> void for_random_problems(int least_percent_checked, Check check) {
  const Index first = setting("NORMKIT_TEST_SEED", 1), cases = setting("NORMKIT_TEST_CASES", 1000);
  Index checked = 0;
  for (Index seed = first; seed < first + cases; ++seed) {
    Random random(seed);
    const Outcome outcome = check(random_problem(random), random);
    if (!outcome.has_value()) continue;
    ASSERT_TRUE(*outcome) << "Repeat with NORMKIT_TEST_SEED=" << seed << " NORMKIT_TEST_CASES=1";
    ++checked;
  }
  std::cout << testing::UnitTest::GetInstance()->current_test_info()->name() << " checked "
            << checked << " problems and skipped " << cases - checked << ".\n";
  EXPECT_GE(checked, cases / 100 * least_percent_checked);
}

TEST(Properties, EveryProblemIsAccurate) {
  for_random_problems(100, [](const Problem& p, Random&) { return is_accurate(p); });
}

TEST(Properties, TheOracleNeedsNoLongDouble) {
  for_random_problems(5, [](const Problem& p, Random&) -> Outcome {
    if (p.types.x != Dtype::f64) return std::nullopt;
    const Expectations usual = expectations(p), wide = wide_expectations(p);
    using E = Expectations;
    for (const auto output :
         {&E::y, &E::mean, &E::rstd, &E::dx, &E::dresidual, &E::dweight, &E::dbias}) {
      const Expected &a = usual.*output, &b = wide.*output;
      for (std::size_t i = 0; i < a.exact.size(); ++i) {
        const auto agree = [&](Exact first, Exact second) {
          return first == second || std::abs(first - second) <= a.bound[i] / 64;
        };
        if (std::isnan(a.exact[i]) ? std::isnan(b.exact[i])
                                   : agree(a.exact[i], b.exact[i]) && agree(a.bound[i], b.bound[i]))
          continue;
        return testing::AssertionFailure() << b.exact[i] << " +- " << b.bound[i] << " should be "
                                           << a.exact[i] << " +- " << a.bound[i] << "\n"
                                           << p.describe();
      }
    }
    return testing::AssertionSuccess();
  });
}

// A slice of the batch may take another traversal than the whole.
TEST(Properties, GroupsDoNotDependOnTheirBatch) {
  for_random_problems(50, [](Problem p, Random& random) -> Outcome {
    const int rank = static_cast<int>(p.x.shape.size());
    const int axis = p.axis(p.first) > 0 ? 0 : rank - 1;
    if (axis >= p.axis(p.first) && axis <= p.axis(p.last)) return std::nullopt;
    p.reads_statistics = false;
    p.mean = p.rstd = Tensor();
    run(p);

    Problem part = p;
    const Index at = random.below(p.x.shape[axis]);
    for (Tensor* tensor : {&part.x, &part.weight, &part.bias, &part.y, &part.dy, &part.dx,
                           &part.dweight, &part.dbias, &part.added_gradient, &part.dresidual}) {
      if (static_cast<int>(tensor->shape.size()) == rank && tensor->shape[axis] > 1) {
        *tensor = tensor->slice(axis, at, 1);
      }
    }
    const std::string in_batch = part.y.bits() + part.dx.bits();
    for (const Tensor& output : {part.y, part.dx}) output.fill({77});
    run(part);
    return part.y.bits() + part.dx.bits() == in_batch ? testing::AssertionSuccess()
                                                      : testing::AssertionFailure() << p.describe();
  });
}

// A doubt takes its batch from the row kernel's passes to the tile kernels, and the next goes back.
TEST(Properties, ScatteredRowsKeepTheirBitsBesideADoubtfulOne) {
  Random random(2);
  for (const Types& types : all_types) {
    for (const Norm norm : both_norms) {
      for (const auto& [count, width] : {std::pair(2, 1100), {7, 19}, {101, 70}}) {
        Problem p = transposed(rows(norm, types, {count, width}, random), {&Problem::x});
        p.round_before_weight = p.one_plus_weight = count == 7;
        p.reads_statistics = false, p.epsilon = 1e-12;
        const Index half = count / 2;
        const auto first_half = [&] {
          return p.y.slice(0, 0, half).bits() + p.dx.slice(0, 0, half).bits();
        };
        run(p);
        const std::string without_doubt = first_half();
        random.fill(p.x.slice(0, half, 1), 5e-4, 1e-4);  // off centre, and steep
        ASSERT_TRUE(is_accurate(p));
        ASSERT_TRUE(first_half() == without_doubt) << p.describe();
      }
    }
  }
}

// Narrow rows share a batch, and each kind of doubt must stay with its own row. The last kind has
// a mean square just beyond the range, and a variance within it.
TEST(Properties, DoubtfulRowsKeepTheirBitsInABatch) {
  const std::pair<double, double> means_and_spreads[] = {{0, 1}, {100, 1},   {0, 1e30},
                                                         {7, 0}, {0, 1e-30}, {6e14, 1e15}};
  Random random(1);
  for (const Norm norm : {Norm::layer, Norm::rms}) {
    for (const Dtype dtype : {Dtype::f32, Dtype::bf16}) {
      for (const Index width : {5, 40, 128}) {
        Problem batch = rows(norm, dtype, {200, width}, random);
        Problem one = rows(norm, dtype, {1, width}, random);
        batch.reads_statistics = one.reads_statistics = false;
        if (width == 40) batch.epsilon = one.epsilon = 1e-12;  // which makes some rows steep
        for (Index k = 0; k < batch.groups(); ++k) {
          const auto [mean, spread] = means_and_spreads[random.below(6)];
          random.fill(batch.x.slice(0, k, 1), mean, spread);
        }
        run(batch);
        one.weight.fill(batch.weight.values());
        if (one.bias) one.bias.fill(batch.bias.values());
        for (Index k = 0; k < batch.groups(); ++k) {
          one.x.fill(batch.x.slice(0, k, 1).values());
          one.dy.fill(batch.dy.slice(0, k, 1).values());
          run(one);
          ASSERT_TRUE(one.y.bits() + one.dx.bits() ==
                      batch.y.slice(0, k, 1).bits() + batch.dx.slice(0, k, 1).bits())
              << "row " << k << " of " << batch.describe();
        }
      }
    }
  }
}

// A saved mean serves some rows of a batch, while the others are measured together or alone.
TEST(Properties, SomeLargeMeansKeepTheirBitsInABackward) {
  Random random(3);
  for (const Dtype dtype : all_dtypes) {
    for (const Index width : {5, 40, 80}) {
      for (const Index in_sixteen : {2, 8, 15}) {
        Problem p = rows(Norm::layer, dtype, {150, width}, random);
        for (Index k = 0; k < p.groups(); ++k)
          random.fill(p.x.slice(0, k, 1), random.below(16) < in_sixteen ? 20 : 0);
        p.reads_statistics = true;
        ASSERT_TRUE(is_accurate(p));
        const std::string together = p.dx.bits();
        p.dweight = p.dbias = Tensor();
        p.dx.fill({77});
        for (p.shares = p.groups(); p.share < p.shares; ++p.share) backward(p);
        ASSERT_TRUE(p.dx.bits() == together) << p.describe();
      }
    }
  }
}

// Where squares underflow, the search for a pivot ends by another rule.
TEST(Properties, TinyRowsKeepTheirBitsInABatch) {
  const std::pair<double, double> means_and_spreads[] = {
      {0, 1e-30}, {1e-30, 0}, {3e-25, 1e-31}, {0, 1e-39}, {1e-42, 0}};
  Random random(1);
  for (const Index width : {7, 80, 385}) {
    Problem batch = rows(Norm::layer, Dtype::f32, {45, width}, random);
    batch.bias.fill({0});
    for (Index k = 0; k < batch.groups(); ++k) {
      const auto [mean, spread] = means_and_spreads[random.below(5)];
      random.fill(batch.x.slice(0, k, 1), mean, spread);
    }
    batch.reads_statistics = false;
    run(batch);
    for (Index k = 0; k < batch.groups(); ++k) {
      Problem one = batch;
      for (Tensor* tensor : {&one.x, &one.dy, &one.y, &one.dx, &one.mean, &one.rstd})
        *tensor = tensor->slice(0, k, 1);
      const auto bits = [&] { return one.y.bits() + one.dx.bits() + one.mean.bits(); };
      const std::string in_batch = bits();
      for (const Tensor& output : {one.y, one.dx, one.mean}) output.fill({77});
      run(one);
      ASSERT_TRUE(bits() == in_batch) << "row " << k << " of " << batch.describe();
    }
  }
}

// A narrow batch has other loops for a last block of one register, for many pivots, and in place.
TEST(Properties, NarrowRowsHaveOneRowsBitsInPlaceToo) {
  Random random(1);
  for (const Dtype dtype : all_dtypes) {
    for (const Index width : {1, 3, 7, 8, 9, 15, 16, 17, 31, 33, 48, 49, 80}) {
      for (const Index count : {5, 16, 35}) {
        Problem batch =
            rows(random.pick({Norm::layer, Norm::layer, Norm::rms}), dtype, {count, width}, random);
        random.fill(batch.x, random.pick({0, 1, 30}));
        batch.reads_statistics = random.one_in(2);
        ASSERT_TRUE(is_accurate(batch));
        batch.dweight = batch.dbias = Tensor();
        const auto results = [&] {
          return batch.y.bits() + batch.dx.bits() + batch.mean.bits() + batch.rstd.bits();
        };
        const std::string together = results();
        for (batch.shares = count; batch.share < count; ++batch.share) run(batch);
        ASSERT_TRUE(results() == together) << batch.describe();
        batch.share = batch.shares = 0;
        batch.x = batch.y.fill(batch.x.values());
        forward(batch);
        ASSERT_TRUE(results() == together) << "in place: " << batch.describe();
      }
    }
  }
}

// For a forward that has been run. It goes in place only where y has the type of x.
testing::AssertionResult keeps_bits_singly_and_in_place(Problem p) {
  const auto results = [&] { return p.y.bits() + p.mean.bits() + p.rstd.bits(); };
  const std::string together = results();
  for (const Tensor& output : {p.y, p.mean, p.rstd}) {
    if (output) output.fill({77});
  }
  for (p.shares = p.groups(); p.share < p.shares; ++p.share) forward(p);
  if (results() != together) return testing::AssertionFailure() << p.describe();
  if (p.types.x != p.types.out) return testing::AssertionSuccess();
  p.share = p.shares = 0;
  p.x = p.y.fill(p.x.values());
  forward(p);
  if (results() != together) return testing::AssertionFailure() << "in place: " << p.describe();
  return testing::AssertionSuccess();
}

// From 4 to 32 heads have a loop of their own. Like all others, it stops at one that is in doubt.
TEST(Properties, OneTokensHeadsHaveTheBitsOfSingleOnes) {
  Random random(1);
  for (const Index width : {64, 80, 128, 256, 1024}) {
    for (const Index heads : {3, 4, 9, 16, 32, 33}) {
      for (const Index doubtful : {Index{0}, heads / 2, heads - 1, heads}) {
        Problem p = rows(Norm::rms, Dtype::f32, {heads, width}, random);
        if (doubtful < heads) random.fill(p.x.slice(0, doubtful, 1), 0, 1e30);
        ASSERT_TRUE(is_accurate(p));
        ASSERT_TRUE(keeps_bits_singly_and_in_place(p));
      }
    }
  }
}

// A batch of short rows is written in columns, unless a doubt cuts it or a row has a pivot.
TEST(Properties, ShortRowsHaveOneRowsGradientInPlaceToo) {
  Random random(1);
  for (const Norm norm : both_norms) {
    for (const Index width : {32, 33, 64, 80, 96, 97}) {
      for (const Index count : {2, 15, 16, 83}) {
        Problem p = rows(norm, Dtype::f32, {count, width}, random);
        if (count == 83) {
          random.fill(p.x.slice(0, 20, 1), 0, 1e30);
          random.fill(p.x.slice(0, 60, 1), 100);
        }
        ASSERT_TRUE(is_accurate(p));
        const std::string dx = p.dx.bits(), dweight = p.dweight.bits();
        Problem singly = p;
        singly.dweight = singly.dbias = Tensor();
        p.dx.fill({77});
        for (singly.shares = count; singly.share < count; ++singly.share) backward(singly);
        ASSERT_TRUE(p.dx.bits() == dx) << p.describe();
        p.dy = p.dx.fill(p.dy.values());
        backward(p);
        ASSERT_TRUE(p.dx.bits() == dx && p.dweight.bits() == dweight)
            << "in place: " << p.describe();
      }
    }
  }
}

// Groups of a few channels share registers, where each operand runs on from one to the next.
TEST(Properties, PackedGroupsHaveTheBitsOfSingleOnes) {
  const std::pair<double, double> doubts[] = {{100, 1},   {7, 0},         {0, 1e30},
                                              {0, 1e-30}, {3e-25, 1e-31}, {6e14, 1e15}};
  constexpr Index samples = 6, groups = 48;
  Random random(1);
  for (const Types& types : all_types) {
    for (const Index width : {2, 4, 8}) {
      for (const int variant : {0, 1, 2, 3}) {
        const Index channels = groups * width;
        Problem p;
        p.norm = Norm::group, p.types = types, p.first = p.last = 1, p.channel_groups = groups;
        p = with_tensors(p, random.tensor(types.x, {samples, channels}), random);
        if (variant == 1) p.weight = p.bias = p.dweight = p.dbias = Tensor();
        if (variant == 2) p.bias = random.tensor(types.parameter, {samples, channels});
        if (variant == 3) p.bias = Tensor(types.parameter, {1}).fill({3});
        // Later samples have more doubts. float16 holds only the first two kinds.
        for (Index k = 0; k < p.groups(); ++k) {
          if (random.below(2 * samples) >= k / groups) continue;
          const auto [mean, spread] =
              doubts[random.below(types.x == Dtype::f16 || k < 3 * groups ? 2 : 6)];
          random.fill(p.x.slice(0, k / groups, 1).slice(1, k % groups * width, width), mean,
                      spread);
        }
        if (variant < 2) {
          ASSERT_TRUE(is_accurate(p));
        }
        forward(p);
        ASSERT_TRUE(keeps_bits_singly_and_in_place(p));
      }
    }
  }
}

// A batch takes the heads of several tokens, unless one of them is in doubt.
TEST(Properties, HeadsInAFusedBufferHaveTheBitsOfDenseOnes) {
  Random random(2);
  for (const Dtype dtype : all_dtypes) {
    for (const Shape& shape : {Shape{2, 16, 32}, Shape{37, 4, 128}, Shape{23, 5, 128},
                               Shape{150, 8, 64}, Shape{2, 19, 12, 96}}) {
      for (const Norm norm : {Norm::rms, Norm::layer, Norm::scale}) {
        Problem p = rows(norm, dtype, shape, random);
        const int axis = p.axis(-2);
        if (norm != Norm::scale && random.one_in(2))
          p.weight = random.tensor(dtype, {shape[axis], shape.back()});
        const auto any_head = [&] {
          return p.x.slice(axis - 1, random.below(shape[axis - 1]), 1).slice(axis, 3, 1);
        };
        if (random.one_in(2)) fill_as(Kind::huge, any_head(), random);
        if (random.one_in(2)) random.fill(any_head(), 50);
        forward(p);
        const auto results = [&] { return p.y.bits() + p.mean.bits() + p.rstd.bits(); };
        const std::string dense = results();
        Shape all = shape;
        all[axis] *= 3;
        const Tensor qkv = random.tensor(dtype, all),
                     v = qkv.slice(axis, 2 * shape[axis], shape[axis]);
        const std::string v_before = v.bits();
        p.x = qkv.slice(axis, shape[axis], shape[axis]).fill(p.x.values());
        for (const Index shares : {3, 1}) {
          p.y.fill({7}), p.mean.fill({7}), p.rstd.fill({7});
          if (shares == 1) p.y = p.x;
          for (p.shares = shares, p.share = 0; p.share < shares; ++p.share) forward(p);
          ASSERT_TRUE(results() == dense && v.bits() == v_before) << p.describe();
        }
      }
    }
  }
}

// A backward sums a row before it has written the one above, across the ends of its batches too.
// In place, a row that was written twice or read late would show.
TEST(Properties, DoubtfulRowLeavesTheBackwardOfItsNeighboursAlone) {
  const std::array<double, 3> means_spreads_and_dys[] = {
      {100, 1, 1}, {0, 1e30, 1}, {0, 1e-6, 1}, {0, 1, 1e34}};
  Random random(1);
  for (const Norm norm : both_norms) {
    for (const Index row : {0, 1, 15, 16, 31, 32, 33, 127, 128, 129}) {
      // Up to 32 rows add straight to the parameters' gradients.
      for (const Index count : {32, 130}) {
        if (row >= count) continue;
        for (const auto& [mean, spread, dy] : means_spreads_and_dys) {
          Problem p = rows(norm, Dtype::f32, {count, random.pick({64, 100, 520})}, random);
          p.epsilon = 1e-12, p.reads_statistics = random.one_in(2);
          random.fill(p.x.slice(0, row, 1), mean, spread);
          random.fill(p.dy.slice(0, row, 1), 0, dy);
          ASSERT_TRUE(is_accurate(p)) << "row " << row;
          const std::string apart = p.bits();
          p.dy = p.dx.fill(p.dy.values());
          backward(p);
          ASSERT_TRUE(p.bits() == apart) << "row " << row << " of " << p.describe();
        }
      }
    }
  }
}

// Two 16-bit rows share the loop that sums them, unless one is in doubt or has no partner.
TEST(Properties, PairedRowsHaveTheGradientsOfSingleOnes) {
  const std::array<double, 2> means_and_dys[] = {{0, 1}, {100, 1}, {0, 1e34}, {0, NAN}};
  Random random(1);
  for (const Norm norm : both_norms) {
    for (const Index width : {256, 385, 1100}) {
      for (const auto& [mean, dy] : means_and_dys) {
        for (const Index doubtful : {0, 1, 31, 34}) {
          Problem p = rows(norm, Dtype::bf16, {35, width}, random);
          p.reads_statistics = false;
          random.fill(p.x.slice(0, doubtful, 1), mean);
          random.fill(p.dy.slice(0, doubtful, 1), 0, dy);
          Problem one = p;
          one.dx = random.tensor(Dtype::bf16, {1, width});
          std::string singly;
          for (Index row = 0; row < 35; ++row) {
            one.x = p.x.slice(0, row, 1), one.dy = p.dy.slice(0, row, 1);
            backward(one), singly += one.dx.bits();
          }
          p.dy = p.dx.fill(p.dy.values());
          backward(p);
          ASSERT_TRUE(p.dx.bits() == singly) << "row " << doubtful << " of " << p.describe();
        }
      }
    }
  }
}

// One doubt takes all the groups of a tile off the short way of plain ones.
TEST(Properties, DoubtfulGroupLeavesTheRestOfItsTileAlone) {
  Random random(1);
  for (const Dtype dtype : all_dtypes) {
    for (const auto& [norm, channels, axis_of_groups] : {std::tuple(Norm::group, 1, 1),
                                                         {Norm::group, -1, 2},
                                                         {Norm::layer, 1, 2},
                                                         {Norm::rms, 1, 2}}) {
      for (const Exact doubt : {Exact{100}, Exact{NAN}}) {
        Problem p;
        p.norm = norm, p.types = dtype, p.first = p.last = channels, p.channel_groups = 4;
        p = with_tensors(p, random.tensor(dtype, {1, 72, 72}), random);
        p.x.slice(1, 70, 1).fill({0.0L, -0.0L, 1});
        const auto rest = [&, axis = axis_of_groups] {
          run(p);
          return p.y.slice(axis, 18, 54).bits() + p.dx.slice(axis, 18, 54).bits();
        };
        const std::string plain = rest();
        random.fill(p.x.slice(axis_of_groups, 0, 18), doubt);
        ASSERT_TRUE(rest() == plain) << p.describe();
        ASSERT_TRUE(is_accurate(p));
      }
    }
  }
}

// RMSNorm is left out in fp32, which keeps the build short.
template <class T, int First, int Last> void run_with_axes_in_type(const Problem& p) {
  const auto x = p.x.view<const T>(), dy = p.dy.view<const T>();
  const auto weight = p.weight.optional<const T>();
  const auto y = p.y.view<T>();
  const auto dx = p.dx.optional<T>(), dweight = p.dweight.optional<T>();
  const auto saved = [&](const Tensor& statistic) {
    return (p.reads_statistics ? statistic : Tensor()).optional<const float>();
  };
  if (p.norm == Norm::layer) {
    const auto norm = with_conventions(nk::LayerNorm<T, First, Last>{p.epsilon}, p);
    norm(x, weight, p.bias.optional<const T>(), y,
         nk::stats(p.mean.optional<float>(), p.rstd.optional<float>()));
    norm.backward()(dy, x, weight, dx, dweight, p.dbias.optional<T>(),
                    nk::stats(saved(p.mean), saved(p.rstd)));
  } else if constexpr (std::is_same_v<T, nk::bfloat16>) {
    const auto norm = with_conventions(nk::RMSNorm<T, First, Last>{p.epsilon}, p);
    norm(x, weight, y, nk::stats(p.rstd.optional<float>()));
    norm.backward()(dy, x, weight, dx, dweight, nk::stats(saved(p.rstd)));
  }
}

// Such a functor has tile kernels of its own, with shorter loops for plain groups.
TEST(Properties, AxesInTheTypeGiveTheBitsOfDynamicOnes) {
  for_random_problems(100, [](const Problem&, Random& random) {
    Problem p = random_problem(random, [&](Problem& drawn, Shape& shape) {
      if (shape.size() == 1) shape.insert(shape.begin(), 2);
      drawn.norm = random.pick({Norm::layer, Norm::layer, Norm::rms});
      drawn.types = drawn.norm == Norm::layer && random.one_in(2) ? Dtype::f32 : Dtype::bf16;
      drawn.first = 1, drawn.last = random.pick({1, -1});
    });
    p.accumulate = false, p.added_gradient = p.dresidual = Tensor();
    run(p);
    const std::string dynamic = p.bits();
    for (const Tensor& output : {p.y, p.mean, p.rstd, p.dx, p.dweight, p.dbias}) output.fill({77});
    const bool is_alone = p.last == 1;
    if (p.types.x == Dtype::f32) {
      is_alone ? run_with_axes_in_type<float, 1, 1>(p) : run_with_axes_in_type<float, 1, -1>(p);
    } else {
      is_alone ? run_with_axes_in_type<nk::bfloat16, 1, 1>(p)
               : run_with_axes_in_type<nk::bfloat16, 1, -1>(p);
    }
    return testing::AssertionResult(p.bits() == dynamic) << p.describe();
  });
}

// Its backward folds the terms of more channels than one tile has room for, beside a copy of dy
// too.
TEST(Properties, ManyChannelsInTheTypeGiveTheBitsOfDynamicOnes) {
  Random random(4);
  const Shape shape{2, 600, 150};
  for (const Index dy_step : {1, 2}) {
    Problem p;
    p.first = p.last = 1;
    p = with_tensors(p, random.tensor(Dtype::f32, shape), random);
    p.dy = Tensor(Dtype::f32, shape, {90000 * dy_step, 150 * dy_step, dy_step}).fill(p.dy.values());
    ASSERT_TRUE(is_accurate(p));
    const std::string dynamic = p.bits();
    for (const Tensor& output : {p.dx, p.dweight, p.dbias}) output.fill({77});
    run_with_axes_in_type<float, 1, 1>(p);
    ASSERT_TRUE(p.bits() == dynamic) << p.describe();
  }
}

// A strided dy is copied in pieces, whose order must not follow a group's place in its batch.
TEST(Properties, ChannelsInPiecesDoNotDependOnTheirShare) {
  Random random(1);
  Problem p = grouped(random.tensor(Dtype::f64, {1, 36, 600}), 1, 12, random);
  p.dy = random.fill(Tensor(Dtype::f64, p.x.shape, {0, 1200, 2}));
  p.dweight = p.dbias = Tensor();
  backward(p);
  const std::string whole = p.dx.bits();
  for (p.shares = 12; p.share < p.shares; ++p.share) backward(p);
  EXPECT_TRUE(p.dx.bits() == whole);
}

// Each element is written by exactly one share.
TEST(Properties, SharesAreDisjointAndGiveTheBitsOfOneCall) {
  for_random_problems(50, [](Problem p, Random& random) -> Outcome {
    if (p.added_gradient) return std::nullopt;
    p.accumulate = p.reads_statistics = false;
    p.dweight = p.dbias = Tensor();
    run(p);
    const std::string whole = p.bits();
    p.shares = random.pick({1, 2, 3, 7});
    constexpr Exact unwritten = 28672;
    std::vector<int> writers(p.y.size());
    for (p.share = 0; p.share < p.shares; ++p.share) {
      p.y.fill({unwritten});
      forward(p);
      const Values y = p.y.values();
      for (std::size_t i = 0; i < y.size(); ++i) writers[i] += y[i] != unwritten ? 1 : 0;
    }
    for (const Tensor& output : {p.y, p.dx, p.mean, p.rstd}) output.fill({unwritten});
    for (p.share = 0; p.share < p.shares; ++p.share) run(p);
    return testing::AssertionResult(p.bits() == whole &&
                                    writers == std::vector<int>(writers.size(), 1))
           << p.shares << " shares of " << p.describe();
  });
}

#if defined(__GLIBC__) && NORMKIT_X86
TEST(Properties, EnabledTrapsDoNotFire) {
  for_random_problems(100, [](Problem p, Random&) {
    p.accumulate = false;
    run(p);
    const std::string untrapped = p.bits();
    constexpr int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(traps);
    run(p);
    const unsigned masked = _MM_GET_EXCEPTION_MASK();
    fedisableexcept(traps);
    return testing::AssertionResult((masked & _MM_MASK_INVALID) == 0 && p.bits() == untrapped)
           << p.describe();
  });
}
#endif

TEST(Properties, InPlaceGivesTheSameBits) {
  for_random_problems(50, [](Problem p, Random& random) -> Outcome {
    if (p.types.x != p.types.out || !p.dx) return std::nullopt;
    p.accumulate = false;
    p.x = Tensor(p.types.x, p.x.shape, p.y.strides).fill(p.x.values());
    p.dy = Tensor(p.types.x, p.x.shape, p.y.strides).fill(p.dy.values());
    p.dx = Tensor(p.types.x, p.x.shape, p.y.strides);
    run(p);
    const std::string apart = p.bits();

    Problem in_place = p;
    in_place.x = in_place.y.fill(p.x.values());
    forward(in_place);
    in_place = p;
    Tensor& input = random.one_in(2) ? in_place.x : in_place.dy;
    input = p.dx.fill(input.values());
    backward(in_place);
    return p.bits() == apart ? testing::AssertionSuccess()
                             : testing::AssertionFailure() << p.describe();
  });
}

}  // namespace
}  // namespace test
