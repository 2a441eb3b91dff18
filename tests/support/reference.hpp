// The definition of a norm and of its gradient on one group, as on paper. A Number is Exact or
// Wide.
#pragma once

#include <cmath>

#include "support/tensor.hpp"

namespace test::reference {

struct Equation {
  bool centred;   // subtracts the mean
  bool averages;  // divides the sum of squares by the count; ScaleNorm does not
  Exact epsilon;
};

template <class Number> struct Normalized {
  Number mean;
  Number rstd;
  std::vector<Number> n;
};

template <class Number>
Normalized<Number> normalize(const Equation& equation, std::vector<Number> x) {
  using std::isfinite, std::sqrt;
  const auto count = static_cast<Exact>(x.size());
  Number mean = 0;
  // The second round removes what rounding left of the mean, which matters for double inputs.
  for (int round = 0; equation.centred && round < 2; ++round) {
    Number sum = 0;
    for (const Number& value : x) sum = sum + value;
    const Number offset = sum / count;
    for (Number& value : x) value = value - offset;
    mean = mean + offset;
  }
  Number squares = 0;
  for (const Number& value : x) squares = squares + value * value;
  const Number variance = squares / (equation.averages ? count : 1);
  const Number rstd = isfinite(variance) ? 1 / sqrt(variance + equation.epsilon) : Number(NAN);
  for (Number& value : x) value = value * rstd;
  return {mean, rstd, x};
}

// dx, from g = dy * weight.
template <class Number> std::vector<Number> differentiate(const Equation& equation,
                                                          const Normalized<Number>& group,
                                                          std::vector<Number> g) {
  const auto count = static_cast<Exact>(g.size());
  Number mean = 0;
  Number projection = 0;
  for (std::size_t i = 0; i < g.size(); ++i) {
    if (equation.centred) mean = mean + g[i] / count;
    projection = projection + g[i] * group.n[i] / (equation.averages ? count : 1);
  }
  for (std::size_t i = 0; i < g.size(); ++i)
    g[i] = group.rstd * (g[i] - mean - group.n[i] * projection);
  return g;
}

}  // namespace test::reference
