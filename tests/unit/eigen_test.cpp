// Views of Eigen's types, and the following matrix product.
#include <normkit/eigen.hpp>
#include <unsupported/Eigen/CXX11/Tensor>

#include "support/harness.hpp"

namespace test {
namespace {

using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The view's elements have the addresses of the object's own.
template <class Object> bool is_seen_in_place(Object&& object) {
  const auto view = nk::view(object);
  const bool vector = view.rank() == 1;
  bool same = view.size() == object.size() && (vector || view.extent(0) == object.rows());
  for (Index r = 0; r < object.rows(); ++r) {
    for (Index c = 0; c < object.cols(); ++c) {
      const Index offset =
          vector ? (r + c) * view.stride(0) : r * view.stride(0) + c * view.stride(1);
      same = same && static_cast<const void*>(view.data() + offset) == &object.coeffRef(r, c);
    }
  }
  return same;
}

template <class Matrix> void check_parts(Matrix m) {
  EXPECT_TRUE(is_seen_in_place(m));
  EXPECT_TRUE(is_seen_in_place(m.transpose()));
  EXPECT_TRUE(is_seen_in_place(m.block(1, 2, 3, 4)));
  EXPECT_TRUE(is_seen_in_place(m.block(1, 2, 1, 4).transpose()));
  EXPECT_TRUE(is_seen_in_place(m.row(2)));
  EXPECT_TRUE(is_seen_in_place(m.col(2).tail(3)));
  EXPECT_TRUE(is_seen_in_place(m.array()));
  EXPECT_TRUE(is_seen_in_place(Eigen::Ref<Matrix>(m.topRows(2))));
  EXPECT_TRUE(is_seen_in_place(Eigen::Map<Matrix, 0, Eigen::Stride<9, 2>>(m.data(), 3, 3)));
}

TEST(EigenViews, MatricesInBothOrders) {
  check_parts(Eigen::MatrixXf(5, 7));
  check_parts(RowMajor(5, 7));
  check_parts(Eigen::Array<Eigen::half, Eigen::Dynamic, Eigen::Dynamic>(5, 7));
  const Eigen::Matrix<Eigen::bfloat16, 4, 1> vector;
  static_assert(std::is_same_v<decltype(nk::view(vector)), nk::View<const nk::bfloat16>>);
  static_assert(std::is_same_v<decltype(nk::view(vector.head(2))), nk::View<const nk::bfloat16>>);
  static_assert(std::is_same_v<decltype(nk::view(Eigen::Map<const Eigen::MatrixXd>(nullptr, 0, 0))),
                               nk::View<const double>>);
  EXPECT_EQ(nk::view(vector).rank(), 1);
}

template <int Order> void check_tensor() {
  Eigen::Tensor<float, 3, Order> tensor(2, 3, 4);
  const Eigen::TensorMap<const Eigen::Tensor<float, 3, Order>> map(tensor.data(), 2, 3, 4);
  for (const nk::View<const float>& view :
       {nk::View<const float>(nk::view(tensor)), nk::view(map)}) {
    EXPECT_EQ(view.extent(2), 4);
    EXPECT_EQ(view.data() + view.stride(0) + 2 * view.stride(1) + view.stride(2), &tensor(1, 2, 1));
  }
}

TEST(EigenViews, TensorsInBothOrders) {
  check_tensor<Eigen::ColMajor>();
  check_tensor<Eigen::RowMajor>();
}

TEST(EigenViews, StorageOrderChangesNoBit) {
  const Eigen::MatrixXf x = Eigen::MatrixXf::Random(150, 70);
  const Eigen::VectorXf weight = Eigen::VectorXf::Random(70);
  Eigen::MatrixXf y(150, 70);
  RowMajor rows = x;
  const nk::RMSNorm<float> norm{0};
  norm(nk::view(x), nk::view(weight), nk::view(y));
  norm(nk::view(rows), nk::view(weight), nk::view(rows));
  EXPECT_TRUE(y == rows);
  EXPECT_TRUE(
      y.row(9).isApprox(x.row(9).normalized().cwiseProduct(weight.transpose()) * std::sqrt(70.0F)));
}

TEST(Product, EqualsTheTwoStepsAtALargeMean) {
  const nk::LayerNorm<float> norm{1e-5};
  for (const Index tokens : {0, 1, 7, 1500}) {
    const RowMajor x = RowMajor::Random(tokens, 96).array() + 1e4F;
    const Eigen::VectorXf weight = Eigen::VectorXf::Random(96);
    const Eigen::MatrixXf matrix = Eigen::MatrixXf::Random(96, 10);
    const Eigen::VectorXf bias = Eigen::VectorXf::Random(10);
    RowMajor normalized(tokens, 96);
    std::vector<float> rstd(tokens);
    std::vector<float> fused_rstd(tokens);
    norm(nk::view(x), nk::view(weight), nk::view(weight), nk::view(normalized),
         nk::stats(nk::none, rstd));

    Eigen::MatrixXf out(tokens, 10);
    Eigen::MatrixXf threaded(tokens, 10);
    norm(nk::view(x), nk::view(weight), nk::view(weight), nk::linear(matrix, bias, out),
         nk::stats(nk::none, fused_rstd));
    norm(nk::view(x), nk::view(weight), nk::view(weight), nk::linear(matrix, bias, threaded),
         nk::on(threads(3)));
    EXPECT_TRUE(out == threaded && rstd == fused_rstd);
    for (Index t = 0; t < tokens; ++t) {
      for (Index c = 0; c < 10; ++c) {
        const double exact =
            normalized.row(t).cast<double>().dot(matrix.col(c).cast<double>()) + bias(c);
        ASSERT_NEAR(out(t, c), exact, 2e-5);
      }
    }
  }
}

TEST(Product, TakesAnyStridesAndShares) {
  const nk::RMSNorm<float> norm{1e-6};
  for (const Index tokens : {1, 1500}) {
    const RowMajor x = RowMajor::Random(tokens, 96), wide = RowMajor::Random(96, 20);
    RowMajor normalized(tokens, 96), room = RowMajor::Zero(tokens, 20);
    norm(nk::view(x), nk::none, nk::view(normalized));
    using Gaps = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
    const Eigen::Map<const RowMajor, 0, Gaps> matrix(wide.data(), 96, 10, Gaps(20, 2));
    Eigen::Map<RowMajor, 0, Gaps> out(room.data(), tokens, 10, Gaps(20, 2));
    for (int share = 0; share < 2; ++share)
      norm(nk::view(x), nk::none, nk::linear(matrix, nk::none, out), nk::part(share, 2));
    EXPECT_TRUE(out.isApprox(normalized.lazyProduct(matrix)));
    EXPECT_TRUE(room.col(1).isZero(0));
  }
}

TEST(EigenViews, OfATemporaryServeWithinTheCall) {
  std::vector<float> y(2);
  nk::RMSNorm<float>{0}(
      nk::add(std::vector<float>{1, 1}, nk::view(Eigen::Vector2f(2, 2)), nk::none).alpha(2),
      nk::view(Eigen::Vector2f(1, 2)), y);
  EXPECT_FLOAT_EQ(y[1], 2);
}

TEST(Product, TakesASourceAndRefusesBadArguments) {
  const nk::RMSNorm<float> norm{0};
  const std::vector<float> x = {1, 1};
  const std::vector<float> weight = {1, 2};
  std::vector<float> stream = {2, 2};
  Eigen::MatrixXf matrix = Eigen::MatrixXf::Ones(2, 3);
  Eigen::MatrixXf out = Eigen::MatrixXf::Zero(2, 3);
  const auto call = [&](auto&& by, auto&& into) {
    norm(nk::add(x, stream, stream), weight, nk::linear(by, nk::none, into));
  };
  EXPECT_TRUE(is_refused([&] { call(matrix.topRows(1), out.topRows(1)); },
                         "the matrix has shape [1, 3], but x [2] needs 2 rows"));
  EXPECT_TRUE(
      is_refused([&] { call(matrix.topRows(2), out.topRows(2)); }, "the product needs [1, 3]"));
  EXPECT_TRUE(
      is_refused([&] { call(matrix.topRows(2), matrix.topRows(1)); }, "y overlaps the matrix"));
  EXPECT_TRUE(out.isZero() && stream[0] == 2);
  call(matrix.topRows(2), out.topRows(1));
  EXPECT_FLOAT_EQ(out(0, 2), 3);
  EXPECT_EQ(stream[0], 3);
}

}  // namespace
}  // namespace test
