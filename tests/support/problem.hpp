// One call of a norm, described at run time. forward() and backward() pass it to the public
// functors; their instantiations are compiled once, for all tests.
#pragma once

#include <functional>

#include "support/random.hpp"

namespace test {

enum class Norm { layer, rms, group, scale };

using Executor = std::function<void(std::size_t, const std::function<void(std::size_t)>&)>;

// The element types of the activations, the parameters and their gradients, and the output.
struct Types {
  Dtype x, parameter, out;

  Types(Dtype all) : Types(all, all, all) {}
  Types(Dtype of_x, Dtype of_parameter, Dtype of_out)
      : x(of_x), parameter(of_parameter), out(of_out) {}
};

// The combinations that forward() and backward() know. The backward's dy has the type `out`.
inline const Types all_types[] = {Dtype::f32,
                                  Dtype::f64,
                                  Dtype::f16,
                                  Dtype::bf16,
                                  {Dtype::bf16, Dtype::f32, Dtype::bf16},
                                  {Dtype::f32, Dtype::f16, Dtype::bf16}};

struct Problem {
  Norm norm = Norm::layer;
  Types types = Dtype::f32;
  int first = -1;  // for GroupNorm, the channel axis: 1 or -1
  int last = -1;
  Index channel_groups = 1;
  double epsilon = 1e-5;
  bool round_before_weight = false;
  bool one_plus_weight = false;
  bool clamp_norm = false;  // which the oracle does not know
  bool reads_statistics = false;
  bool accumulate = false;
  Executor executor;
  Index share = 0, shares = 0;  // for nk::part, where there are any

  Tensor x, weight, bias, y, mean, rstd, dy, dx, dweight, dbias;
  // These two are set together or not at all, and have the types of dy and dx.
  Tensor added_gradient, dresidual;
  double alpha = 1;

  bool centred() const { return norm == Norm::layer || norm == Norm::group; }
  int axis(int given) const { return given < 0 ? given + static_cast<int>(x.shape.size()) : given; }
  Index groups() const;
  Shape parameter_shape() const;
  std::string describe() const;
  // The bytes of every output.
  std::string bits() const;
};

// Gives `problem` dense random tensors around the given x, and outputs to match.
Problem with_tensors(Problem problem, const Tensor& x, Random& random);

// Over the last axis of unit Gaussians.
Problem rows(Norm norm, Types types, const Shape& shape, Random& random);

// A GroupNorm of x, whose channels are on axis 1 or -1.
Problem grouped(const Tensor& x, int channel_axis, Index groups, Random& random);

// The same groups, as the columns of these matrices.
Problem transposed(Problem problem, std::initializer_list<Tensor Problem::*> matrices = {
                                        &Problem::x, &Problem::y, &Problem::dy, &Problem::dx});

void forward(const Problem& problem);
void backward(const Problem& problem);

inline void run(const Problem& problem) {
  forward(problem);
  backward(problem);
}

}  // namespace test
