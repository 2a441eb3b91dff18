// Seeded random problems. NORMKIT_TEST_CASES and NORMKIT_TEST_SEED choose how many and which.
#include "support/generate.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

template <class Check> void for_random_problems(Check check) {
  const Index first = setting("NORMKIT_TEST_SEED", 1);
  for (Index seed = first; seed < first + setting("NORMKIT_TEST_CASES", 1000); ++seed) {
    Random random(seed);
    ASSERT_TRUE(check(random_problem(random), random))
        << "Repeat with NORMKIT_TEST_SEED=" << seed << " NORMKIT_TEST_CASES=1";
  }
}

TEST(Properties, EveryProblemIsAccurate) {
  for_random_problems([](const Problem& p, Random&) { return is_accurate(p); });
}

// A slice of the batch may take another traversal than the whole.
TEST(Properties, GroupsDoNotDependOnTheirBatch) {
  for_random_problems([](Problem p, Random& random) {
    const int rank = static_cast<int>(p.x.shape.size());
    const int axis = p.axis(p.first) > 0 ? 0 : rank - 1;
    if (axis >= p.axis(p.first) && axis <= p.axis(p.last)) return testing::AssertionSuccess();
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

// Narrow rows share a batch, and each kind of doubt must stay with its own row. The last kind has
// a mean square just beyond the range, and a variance within it.
TEST(Properties, DoubtfulRowsKeepTheirBitsInABatch) {
  const std::pair<double, double> means_and_spreads[] = {{0, 1}, {100, 1},   {0, 1e30},
                                                         {7, 0}, {0, 1e-30}, {6e14, 1e15}};
  Random random(1);
  for (const Norm norm : {Norm::layer, Norm::rms}) {
    for (const Dtype dtype : {Dtype::f32, Dtype::bf16}) {
      for (const Index width : {5, 40, 128}) {
        const Problem batch = rows(norm, dtype, {200, width}, random);
        for (Index k = 0; k < batch.groups(); ++k) {
          const auto [mean, spread] = means_and_spreads[random.below(6)];
          random.fill(batch.x.slice(0, k, 1), mean, spread);
        }
        forward(batch);
        const Problem one = rows(norm, dtype, {1, width}, random);
        one.weight.fill(batch.weight.values());
        if (one.bias) one.bias.fill(batch.bias.values());
        for (Index k = 0; k < batch.groups(); ++k) {
          one.x.fill(batch.x.slice(0, k, 1).values());
          forward(one);
          ASSERT_TRUE(one.y.bits() == batch.y.slice(0, k, 1).bits())
              << "row " << k << " of " << batch.describe();
        }
      }
    }
  }
}

TEST(Properties, InPlaceGivesTheSameBits) {
  for_random_problems([](Problem p, Random& random) {
    if (p.types.x != p.types.out || !p.dx) return testing::AssertionSuccess();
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
