// Executors change no bit. OpenMP's and Eigen's are in executors_test.cpp.
#include "support/harness.hpp"

namespace test {
namespace {

std::vector<Problem> large_problems() {
  Random random(1);
  std::vector<Problem> all = {rows(Norm::layer, Dtype::f32, {2048, 32}, random),
                              rows(Norm::layer, Dtype::f32, {9001, 33}, random),
                              rows(Norm::rms, Dtype::bf16, {3, 131, 700}, random),
                              rows(Norm::scale, Dtype::f64, {900, 300}, random)};
  for (const auto& [norm, axis] :
       {std::pair(Norm::layer, 1), std::pair(Norm::group, 1), std::pair(Norm::group, -1)}) {
    Problem p;
    p.norm = norm;
    p.first = p.last = axis;
    p.channel_groups = 6;
    all.push_back(with_tensors(p, random.tensor(Dtype::f32, {5, 48, 25, 48}, 3), random));
  }
  for (const int axis : {1, -1}) {
    Problem p;
    p.norm = Norm::group;
    p.first = p.last = axis;
    p.channel_groups = 32;
    all.push_back(with_tensors(p, random.tensor(Dtype::f32, {1, 96, 20, 96}, 3), random));
  }
  all.push_back(rows(Norm::layer, Dtype::f32, {33, 16384}, random));
  all.push_back(transposed(rows(Norm::layer, Dtype::f32, {300, 900}, random), {&Problem::x}));
  Problem heads = rows(Norm::rms, Dtype::f32, {2, 333, 3, 72}, random);
  heads.x = Tensor(Dtype::f32, heads.x.shape, {90000, 250, 72, 1}).fill(heads.x.values());
  all.push_back(heads);
  Problem per_sample = rows(Norm::layer, Dtype::f32, {4, 700, 100}, random);
  per_sample.weight = random.tensor(Dtype::f32, {4, 1, 100});
  per_sample.dweight = per_sample.weight.like(Dtype::f32);
  all.push_back(per_sample);
  return all;
}

TEST(Threads, GiveTheSameBits) {
  for (Problem p : large_problems()) {
    ASSERT_TRUE(is_accurate(p));
    const std::string alone = p.bits();
    for (const int count : {1, 2, 5}) {
      for (const Tensor& output : {p.y, p.mean, p.rstd, p.dx, p.dweight, p.dbias}) output.fill({7});
      std::size_t fewest_tasks = 0;
      p.executor = [&](std::size_t tasks, const auto& task) {
        fewest_tasks = fewest_tasks == 0 ? tasks : std::min(fewest_tasks, tasks);
        threads(count)(tasks, task);
      };
      run(p);
      ASSERT_TRUE(p.bits() == alone) << count << " threads, " << p.describe();
      ASSERT_TRUE(fewest_tasks > 1) << p.describe();
    }
  }
}

TEST(Threads, SmallJobsStayOnTheCallingThread) {
  Random random(2);
  Problem p = rows(Norm::layer, Dtype::f32, {16, 768}, random);
  p.executor = [](std::size_t, const auto&) { FAIL() << "the executor was called"; };
  EXPECT_TRUE(is_accurate(p));
}

TEST(Threads, CallsMayRunSideBySide) {
  Random random(3);
  std::vector<Problem> problems;
  problems.reserve(4);
  for (int k = 0; k < 4; ++k) problems.push_back(rows(Norm::layer, Dtype::f32, {50, 100}, random));
  threads(4)(problems.size(), [&](std::size_t k) { run(problems[k]); });
  for (const Problem& p : problems) EXPECT_TRUE(matches(p, expectations(p)));
}

}  // namespace
}  // namespace test
