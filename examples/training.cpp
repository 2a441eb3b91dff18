// A residual stack of 24 blocks learns a small function, with the norm in each usual place.
//   g++ -std=c++17 -O2 -I<normkit>/include -I/usr/include/eigen3 training.cpp
#include <cmath>
#include <cstdio>
#include <normkit/eigen.hpp>
#include <random>
#include <vector>

namespace nk = normkit;
using Eigen::MatrixXf;  // [tokens, features], column-major
using Eigen::VectorXf;

namespace {

constexpr int depth = 24, width = 16, tokens = 64, steps = 300;
constexpr float rate = 0.1F;
constexpr nk::LayerNorm<float> norm{1e-5};
enum Placement { pre_norm, post_norm, deep_norm, no_norm };

MatrixXf gaussian(int rows, int columns, float spread, std::mt19937& engine) {
  std::normal_distribution<float> draw(0, spread);
  return MatrixXf::NullaryExpr(rows, columns, [&] { return draw(engine); });
}

// pre-norm: x + f(norm(x)). Post-norm and DeepNorm: norm(alpha * x + f(x)). f(x) = tanh(x A) B.
struct Block {
  Placement placement;
  float alpha;
  MatrixXf a, b;
  MatrixXf input, hidden, before_norm;  // kept for the backward
  VectorXf weight = VectorXf::Ones(width), bias = VectorXf::Zero(width);

  MatrixXf forward(const MatrixXf& x) {
    input = before_norm = x;
    if (placement == pre_norm) norm(nk::view(x), nk::view(weight), nk::view(bias), nk::view(input));
    hidden = (input * a).array().tanh();
    MatrixXf y = hidden * b;
    if (placement == pre_norm || placement == no_norm) return x + y;
    norm(nk::add(nk::view(y), nk::view(x), nk::view(before_norm)).alpha(alpha), nk::view(weight),
         nk::view(bias), nk::view(y));
    return y;
  }

  MatrixXf backward_and_step(MatrixXf dy) {
    MatrixXf skipped = dy;  // the gradient that passes f by
    VectorXf dweight = VectorXf::Zero(width), dbias = dweight;
    const auto through_norm = [&](MatrixXf& gradient, const auto& option) {
      norm.backward()(nk::view(gradient), nk::view(before_norm), nk::view(weight),
                      nk::view(gradient), nk::view(dweight), nk::view(dbias), option);
    };
    if (placement == post_norm || placement == deep_norm)
      through_norm(dy, nk::residual_gradient(nk::view(skipped), alpha));
    const MatrixXf dhidden = (dy * b.transpose()).array() * (1 - hidden.array().square());
    MatrixXf dx = dhidden * a.transpose();
    a -= rate * input.transpose() * dhidden;
    b -= rate * hidden.transpose() * dy;
    if (placement == pre_norm) through_norm(dx, nk::add_gradient(nk::view(skipped)));
    weight -= rate * dweight;
    bias -= rate * dbias;
    return placement == pre_norm ? dx : MatrixXf(dx + skipped);
  }
};

std::vector<float> train(Placement placement) {
  std::mt19937 engine(1);
  const MatrixXf teacher = gaussian(width, width, 0.25F, engine);
  const float alpha = placement == deep_norm ? std::pow(2.0F * depth, 0.25F) : 1;
  const float spread = 0.25F * (placement == deep_norm ? std::pow(8.0F * depth, -0.25F) : 1);
  std::vector<Block> blocks(depth, {placement, alpha, {}, {}, {}, {}, {}});
  for (Block& block : blocks) {
    block.a = gaussian(width, width, spread, engine);
    block.b = gaussian(width, width, spread, engine);
  }
  std::vector<float> losses;
  for (int step = 0; step <= steps; ++step) {
    MatrixXf x = gaussian(tokens, width, 1, engine);
    const MatrixXf target = (x * teacher).array().sin();
    for (Block& block : blocks) x = block.forward(x);
    losses.push_back((x - target).array().square().mean());
    MatrixXf gradient = 2 * (x - target) / (tokens * width);
    for (int k = depth - 1; k >= 0; --k) gradient = blocks[k].backward_and_step(gradient);
  }
  return losses;
}

}  // namespace

int main() {
  const std::vector<float> curves[] = {train(pre_norm), train(post_norm), train(deep_norm),
                                       train(no_norm)};
  std::printf("step   pre-norm  post-norm   DeepNorm    no norm   (mean squared error)\n");
  for (int step = 0; step <= steps; step += 30) {
    std::printf("%4d", step);
    for (const auto& losses : curves) std::printf(" %10.4f", losses[step]);
    std::printf("\n");
  }
}
