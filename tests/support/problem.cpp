#include "support/problem.hpp"

#include <sstream>

namespace test {

Index Problem::groups() const {
  if (norm == Norm::group) return x.shape[0] * channel_groups;
  Index count = 1;
  for (int k = 0; k < static_cast<int>(x.shape.size()); ++k) {
    if (k < axis(first) || k > axis(last)) count *= x.shape[k];
  }
  return count;
}

Shape Problem::parameter_shape() const {
  if (norm == Norm::scale) return {1};
  return {x.shape.begin() + axis(first),
          x.shape.begin() + axis(norm == Norm::group ? first : last) + 1};
}

std::string Problem::describe() const {
  constexpr const char* norms[] = {"LayerNorm", "RMSNorm", "GroupNorm", "ScaleNorm"};
  std::ostringstream text;
  text << norms[static_cast<int>(norm)] << ", axes " << first << " to " << last << ", groups "
       << channel_groups << ", epsilon " << epsilon << ", round_before_weight "
       << round_before_weight << ", one_plus_weight " << one_plus_weight << ", reads_statistics "
       << reads_statistics << ", accumulate " << accumulate;
  const std::pair<const char*, const Tensor&> tensors[] = {{"x", x},
                                                           {"weight", weight},
                                                           {"bias", bias},
                                                           {"y", y},
                                                           {"dy", dy},
                                                           {"dx", dx},
                                                           {"dweight", dweight},
                                                           {"dbias", dbias},
                                                           {"added gradient", added_gradient}};
  for (const auto& [name, tensor] : tensors) {
    if (!tensor) continue;
    text << "\n  " << name << ": " << name_of(tensor.dtype) << text_of(tensor.shape) << " strides "
         << text_of(tensor.strides);
  }
  return text.str();
}

std::string Problem::bits() const {
  std::string all;
  for (const Tensor& output : {y, mean, rstd, dx, dweight, dbias, dresidual}) all += output.bits();
  return all;
}

Problem with_tensors(Problem problem, const Tensor& x, Random& random) {
  const Types types = problem.types;
  problem.x = x;
  const Shape parameters = problem.parameter_shape();
  problem.weight = random.tensor(types.parameter, parameters, 1, 0.25);
  problem.dweight = Tensor(types.parameter, parameters);
  problem.y = x.like(types.out);
  problem.dy = random.tensor(types.out, x.shape);
  problem.dx = x.like(types.x);
  problem.rstd = Tensor(real_for(types.x), {problem.groups()});
  if (problem.centred()) {
    problem.bias = random.tensor(types.parameter, parameters, 0, 0.5);
    problem.dbias = Tensor(types.parameter, parameters);
    problem.mean = Tensor(real_for(types.x), {problem.groups()});
  }
  return problem;
}

Problem transposed(Problem problem, std::initializer_list<Tensor Problem::*> matrices) {
  for (const auto member : matrices) {
    Tensor& matrix = problem.*member;
    matrix = Tensor(matrix.dtype, matrix.shape, {1, matrix.shape[0]}).fill(matrix.values());
  }
  return problem;
}

Problem rows(Norm norm, Types types, const Shape& shape, Random& random) {
  Problem problem;
  problem.norm = norm;
  problem.types = types;
  return with_tensors(problem, random.tensor(types.x, shape), random);
}

Problem grouped(const Tensor& x, int channel_axis, Index groups, Random& random) {
  Problem problem;
  problem.norm = Norm::group;
  problem.types = x.dtype;
  problem.first = channel_axis;
  problem.channel_groups = groups;
  return with_tensors(problem, x, random);
}

}  // namespace test
