// Holds results against the reference, within the bounds of the accuracy promise.
#pragma once

#include <gtest/gtest.h>

#include "support/problem.hpp"

namespace test {

// Exact values, and how far from each an fp32 result may lie.
struct Expected {
  Values exact;
  Values bound;

  explicit Expected(Index size = 0) : exact(size), bound(size) {}
};

struct Expectations {
  Expected y, mean, rstd, dx, dresidual, dweight, dbias;
};

// From the inputs as they are now, so it comes before a call that works in place.
Expectations expectations(const Problem& problem);
// What that gives for a problem in double, where long double is no wider.
Expectations wide_expectations(const Problem& problem);

// A NaN matches only a NaN. A 16-bit tensor is allowed its one rounding.
testing::AssertionResult matches(const char* name, const Tensor& got, const Expected& expected);
testing::AssertionResult matches(const Problem& problem, const Expectations& expected);

// Runs the forward and the backward, and checks every output.
testing::AssertionResult is_accurate(const Problem& problem);

// Compares with literal values, repeated as needed.
testing::AssertionResult is_near(const Tensor& got, const Values& wanted, Exact bound);

}  // namespace test
