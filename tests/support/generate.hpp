// Random problems over norms, ranks, axes, strides, dtypes, options and hostile values.
#pragma once

#include "support/problem.hpp"

namespace test {

enum class Kind {
  plain,
  shifted,
  far_shifted,
  outlier,
  shifted_outlier,
  constant,
  two_values,
  huge,
  huge_shifted,
  tiny,
  not_finite,
  count
};

// Fills one group with values of the given kind, within the range of its dtype.
void fill_as(Kind kind, const Tensor& group, Random& random);

// `adjust` may change its norm, types, axes and shape before the tensors are made.
Problem random_problem(Random& random, const std::function<void(Problem&, Shape&)>& adjust = {});

}  // namespace test
