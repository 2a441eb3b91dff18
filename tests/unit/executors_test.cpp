// The executors that come with normkit, and how nk::on holds one.
#include <future>
#include <normkit/eigen.hpp>
#include <unsupported/Eigen/CXX11/ThreadPool>
#ifdef _OPENMP
#include <normkit/openmp.hpp>
#endif

#include "support/harness.hpp"

namespace test {
namespace {

class Executors : public testing::Test {
 protected:
  template <class... Options> std::string bits(const Options&... options) const {
    for (const Tensor& output : {p_.y, p_.dx, p_.dweight}) output.fill({7});
    const nk::RMSNorm<float> norm{1e-5};
    norm(p_.x.view<float>(), p_.weight.view<float>(), p_.y.view<float>(), options...);
    norm.backward()(p_.dy.view<float>(), p_.x.view<float>(), p_.weight.view<float>(),
                    p_.dx.view<float>(), p_.dweight.view<float>(), options...);
    return p_.bits();
  }

 private:
  Random random_{1};
  Problem p_ = rows(Norm::rms, Dtype::f32, {33000, 32}, random_);
};

TEST(Part, GivesASingleRowToTheFirstShare) {
  float x[] = {2, 2};
  for (const int ith : {1, 2}) nk::RMSNorm<float>{0}(x, nk::none, x, nk::part(ith, 3));
  EXPECT_EQ(x[0], 2);
  nk::RMSNorm<float>{0}(x, nk::none, x, nk::part(0, 3));
  EXPECT_EQ(x[0], 1);
}

TEST(Part, IsRefusedWithAnExecutor) {
  float x[] = {3, 4};
  const auto call = [&] {
    nk::RMSNorm<float>{0}(x, nk::none, x, nk::part(0, 1), nk::on(threads(2)));
  };
  EXPECT_TRUE(is_refused(call, "part starts no thread"));
  EXPECT_EQ(x[0], 3);
}

#ifdef _OPENMP
TEST_F(Executors, OpenMP) {
  const std::string alone = bits();
  for (const std::size_t count : {1, 2, 3}) EXPECT_TRUE(bits(nk::on(nk::OpenMP{count})) == alone);
  EXPECT_TRUE(bits(nk::on(nk::OpenMP{})) == alone);
  EXPECT_TRUE(is_refused([] { return nk::OpenMP{0}; }, "needs at least 1"));
}
#endif

TEST_F(Executors, EigenPoolEvenFromInsideIt) {
  const std::string alone = bits();
  Eigen::ThreadPool pool(2);
  EXPECT_TRUE(bits(nk::on(nk::EigenPool{pool})) == alone);

  // One worker is held up and the other makes the call, so no helper can start.
  std::promise<std::string> inside;
  const std::shared_future<std::string> result = inside.get_future();
  pool.Schedule([&] { inside.set_value(bits(nk::on(nk::EigenPool{pool}))); });
  pool.Schedule([result] { result.wait(); });
  EXPECT_TRUE(result.get() == alone);
}

struct Counting {
  std::unique_ptr<int> calls = std::make_unique<int>(0);

  template <class Task> void operator()(std::size_t count, Task& task) {
    ++*calls;
    for (std::size_t i = 0; i < count; ++i) task(i);
  }
};

TEST_F(Executors, OnRefersToAnLvalueAndOwnsAnRvalue) {
  Counting executor;
  const int& calls = *executor.calls;
  const std::string referred = bits(nk::on(executor));
  EXPECT_EQ(calls, 2);
  const auto owner = nk::on(std::move(executor));
  EXPECT_TRUE(bits(owner) == referred);
  EXPECT_EQ(calls, 4);
}

}  // namespace
}  // namespace test
