// The definition of a norm and of its gradient on one group, in long double and as on paper.
#pragma once

#include <cmath>

#include "support/tensor.hpp"

namespace test::reference {

struct Equation {
  bool centred;   // subtracts the mean
  bool averages;  // divides the sum of squares by the count; ScaleNorm does not
  Exact epsilon;
};

struct Normalized {
  Exact mean;
  Exact rstd;
  Values n;
};

inline Normalized normalize(const Equation& equation, Values x) {
  const auto count = static_cast<Exact>(x.size());
  Exact mean = 0;
  // The second round removes what rounding left of the mean, which matters for double inputs.
  for (int round = 0; equation.centred && round < 2; ++round) {
    Exact sum = 0;
    for (const Exact value : x) sum += value;
    for (Exact& value : x) value -= sum / count;
    mean += sum / count;
  }
  Exact squares = 0;
  for (const Exact value : x) squares += value * value;
  const Exact variance = squares / (equation.averages ? count : 1);
  const Exact rstd = std::isfinite(variance) ? 1 / std::sqrt(variance + equation.epsilon) : NAN;
  for (Exact& value : x) value *= rstd;
  return {mean, rstd, x};
}

// dx, from g = dy * weight.
inline Values differentiate(const Equation& equation, const Normalized& group, Values g) {
  const auto count = static_cast<Exact>(g.size());
  Exact mean = 0;
  Exact projection = 0;
  for (std::size_t i = 0; i < g.size(); ++i) {
    if (equation.centred) mean += g[i] / count;
    projection += g[i] * group.n[i] / (equation.averages ? count : 1);
  }
  for (std::size_t i = 0; i < g.size(); ++i)
    g[i] = group.rstd * (g[i] - mean - group.n[i] * projection);
  return g;
}

}  // namespace test::reference
