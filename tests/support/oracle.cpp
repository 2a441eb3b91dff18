#include "support/oracle.hpp"

#include <cfloat>
#include <iomanip>

#include "support/reference.hpp"
#include "support/wide.hpp"

namespace test {
namespace {

using std::abs;

Index group_of(const Problem& p, const Shape& index) {
  const int first = p.axis(p.first);
  if (p.norm == Norm::group) {
    return index[0] * p.channel_groups + index[first] / (p.x.shape[first] / p.channel_groups);
  }
  Index group = 0;
  for (int axis = 0; axis < static_cast<int>(index.size()); ++axis) {
    if (axis < first || axis > p.axis(p.last)) group = group * p.x.shape[axis] + index[axis];
  }
  return group;
}

// For each element of x, the element of a parameter that belongs to it.
Shape parameter_indices(const Problem& p, const Tensor& parameter) {
  Shape indices(parameter ? p.x.size() : 0);
  const std::size_t skipped = parameter.shape.size() == p.x.shape.size() ? 0 : p.axis(p.first);
  for_each_index(parameter ? p.x.shape : Shape{}, [&](Index i, const Shape& index) {
    for (std::size_t axis = 0; axis < parameter.shape.size(); ++axis) {
      const Index extent = parameter.shape[axis];
      indices[i] = indices[i] * extent + (extent == 1 ? 0 : index[axis + skipped]);
    }
  });
  return indices;
}

Values spread_over_x(const Problem& p, const Tensor& parameter, Exact absent, Exact offset) {
  Values spread(p.x.size(), absent);
  const Values values = parameter.values();
  const Shape indices = parameter_indices(p, parameter);
  for (std::size_t i = 0; i < indices.size(); ++i) spread[i] = offset + values[indices[i]];
  return spread;
}

// The promise's unit: its 2e-6 in float, and as many last places in double.
Exact unit_for(const Problem& p) { return p.types.x == Dtype::f64 ? 2e-6L * 0x1p-29L : 2e-6L; }

template <class Number> void set(Expected& e, Index i, const Number& exact, const Number& bound) {
  e.exact[i] = static_cast<Exact>(exact), e.bound[i] = static_cast<Exact>(bound);
}

// Sums `terms` into a parameter's gradient, whose bound grows by `sizes`.
template <class Number> Expected parameter_gradient(const Problem& p, const Tensor& gradient,
                                                    const std::vector<Number>& terms,
                                                    const std::vector<Number>& sizes) {
  const Values before = p.accumulate ? gradient.values() : Values(gradient.size());
  std::vector<Number> sums(before.begin(), before.end()), bounds;
  for (const Number& sum : sums) bounds.push_back(unit_for(p) * abs(sum));
  const Shape indices = parameter_indices(p, gradient);
  // The totals are plain doubles, which shows only where the results are doubles too.
  const Exact unit = unit_for(p) + 0x1p-53L * p.x.size() / std::max<Index>(gradient.size(), 1);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    sums[indices[i]] = sums[indices[i]] + terms[i];
    bounds[indices[i]] = bounds[indices[i]] + unit * sizes[i];
  }
  Expected expected(gradient.size());
  for (Index k = 0; k < gradient.size(); ++k) set(expected, k, sums[k], bounds[k]);
  return expected;
}

void expect_y(const Problem& p, Exact n, Exact weight, Exact bias, Exact& exact, Exact& bound) {
  Exact low = n;
  Exact high = n;
  if (p.round_before_weight) {
    // Near a tie, either neighbour will do.
    low = rounded_to(p.types.x, n - unit_for(p) * (1 + std::abs(n)));
    high = rounded_to(p.types.x, n + unit_for(p) * (1 + std::abs(n)));
  }
  exact = (low + high) / 2 * weight + bias;
  bound = unit_for(p) * (1 + std::abs(exact)) + (high - low) / 2 * std::abs(weight);
}

template <class Number> Expectations expectations_in(const Problem& p) {
  using Numbers = std::vector<Number>;
  const Index size = p.x.size();
  const Exact unit = unit_for(p);
  const reference::Equation equation{p.centred(), p.norm != Norm::scale, p.epsilon};
  const Values x = p.x.values();
  const Values dy = p.dy ? p.dy.values() : Values(size);
  const Values added = p.added_gradient ? p.added_gradient.values() : Values(size);
  const Values weight = spread_over_x(p, p.weight, 1, p.one_plus_weight ? 1 : 0);
  const Values bias = spread_over_x(p, p.bias, 0, 0);
  std::vector<Shape> members(p.groups());
  for_each_index(p.x.shape,
                 [&](Index i, const Shape& index) { members[group_of(p, index)].push_back(i); });

  Expectations e;
  e.y = e.dx = e.dresidual = Expected(size);
  e.mean = e.rstd = Expected(p.groups());
  Numbers dy_n(size), dy_n_size(size), dy_size(size);
  for (Index group = 0; group < p.groups(); ++group) {
    Numbers group_x, g;
    Number largest_g = 0;
    for (const Index i : members[group]) {
      group_x.push_back(x[i]);
      g.push_back(Number(dy[i]) * weight[i]);
      largest_g = std::max(largest_g, abs(g.back()));
    }
    const auto exact = reference::normalize(equation, group_x);
    const Numbers dx = reference::differentiate(equation, exact, g);
    const bool defined = !group_x.empty() && !std::isnan(static_cast<Exact>(exact.rstd));
    set<Number>(e.mean, group, defined ? exact.mean : NAN,
                unit * (abs(exact.mean) + 1 / exact.rstd));
    set<Number>(e.rstd, group, defined ? exact.rstd : NAN, unit * exact.rstd);
    for (std::size_t k = 0; k < g.size(); ++k) {
      const Index i = members[group][k];
      expect_y(p, static_cast<Exact>(exact.n[k]), weight[i], bias[i], e.y.exact[i], e.y.bound[i]);
      const Number total = dx[k] + added[i];
      const Number bound = 2 * unit * (exact.rstd * largest_g + abs(total));
      set(e.dx, i, total, bound);
      set<Number>(e.dresidual, i, p.alpha * total, abs(p.alpha) * bound);
      dy_n[i] = dy[i] * exact.n[k];
      dy_size[i] = abs(dy[i]);
      dy_n_size[i] = dy_size[i] * (1 + abs(exact.n[k]));
    }
  }
  e.dweight = parameter_gradient(p, p.dweight, dy_n, dy_n_size);
  e.dbias = parameter_gradient(p, p.dbias, Numbers(dy.begin(), dy.end()), dy_size);
  return e;
}

}  // namespace

Expectations wide_expectations(const Problem& p) { return expectations_in<Wide>(p); }

Expectations expectations(const Problem& p) {
  const bool is_too_narrow = LDBL_MANT_DIG == DBL_MANT_DIG && p.types.x == Dtype::f64;
  return is_too_narrow ? wide_expectations(p) : expectations_in<Exact>(p);
}

testing::AssertionResult matches(const char* name, const Tensor& got, const Expected& expected) {
  const Values values = got.values();
  const Exact smallest_normal = got.dtype == Dtype::f64 ? DBL_MIN : FLT_MIN;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Exact exact = expected.exact[i];
    const Exact bound = expected.bound[i] + smallest_normal;
    // Rounding is monotonic, so a result within the bound stays between its rounded ends.
    const bool rounds = bytes_of(got.dtype) == 2 || std::isinf(values[i]);
    const Exact low = rounds ? rounded_to(got.dtype, exact - bound) : exact - bound;
    const Exact high = rounds ? rounded_to(got.dtype, exact + bound) : exact + bound;
    if (std::isnan(exact) ? std::isnan(values[i])
                          : values[i] == exact || (values[i] >= low && values[i] <= high)) {
      continue;
    }
    return testing::AssertionFailure() << std::setprecision(17) << name << "[" << i << "] is "
                                       << values[i] << ", but needs " << exact << " +- " << bound;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches(const Problem& p, const Expectations& e) {
  for (testing::AssertionResult result :
       {matches("y", p.y, e.y), matches("mean", p.mean, e.mean), matches("rstd", p.rstd, e.rstd),
        matches("dx", p.dx, e.dx), matches("dresidual", p.dresidual, e.dresidual),
        matches("dweight", p.dweight, e.dweight), matches("dbias", p.dbias, e.dbias)}) {
    if (!result) return result << "\n" << p.describe();
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult is_accurate(const Problem& problem) {
  const Expectations expected = expectations(problem);
  run(problem);
  return matches(problem, expected);
}

testing::AssertionResult is_near(const Tensor& got, const Values& wanted, Exact bound) {
  const Values values = got.values();
  if (values.empty()) return testing::AssertionFailure() << "there is nothing to compare";
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Exact value = wanted[i % wanted.size()];
    if (std::isnan(value) ? std::isnan(values[i]) : std::abs(values[i] - value) <= bound) continue;
    return testing::AssertionFailure() << std::setprecision(10) << "element " << i << " is "
                                       << values[i] << ", but needs " << value;
  }
  return testing::AssertionSuccess();
}

}  // namespace test
