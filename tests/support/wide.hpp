// A number with twice the digits of a double and no limit to its range, for the oracle of problems
// in double where long double is no wider.
#pragma once

#include <algorithm>
#include <cmath>

#include "support/tensor.hpp"

namespace test {

// (high + low) * 2^exponent, with high from 1/2 to 1. A zero, infinity or NaN is high alone.
class Wide {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for a built-in type
  Wide(Exact value = 0) : high_(static_cast<double>(value)) {
    if (!std::isfinite(value)) return;
    const Exact fraction = std::frexp(value, &exponent_);
    high_ = static_cast<double>(fraction), low_ = static_cast<double>(fraction - high_);
  }
  explicit operator Exact() const {
    return is_special() ? high_ : std::ldexp(Exact{high_} + low_, exponent_);
  }

  friend Wide operator-(const Wide& a) { return a * -1; }
  friend Wide operator-(const Wide& a, const Wide& b) { return a + -b; }
  friend Wide operator+(const Wide& a, const Wide& b) {
    if ((a.high_ == 0) != (b.high_ == 0)) return a.high_ == 0 ? b : a;
    if (a.is_special() || b.is_special()) return a.high_ + b.high_;
    const int exponent = std::max(a.exponent_, b.exponent_);
    const double to_a = std::ldexp(1.0, a.exponent_ - exponent);
    const double to_b = std::ldexp(1.0, b.exponent_ - exponent);
    const double first = a.high_ * to_a, second = b.high_ * to_b;
    return {first + second, lost_in_sum(first, second) + (a.low_ * to_a + b.low_ * to_b), exponent};
  }
  friend Wide operator*(const Wide& a, const Wide& b) {
    if (a.is_special() || b.is_special()) return a.high_ * b.high_;
    const double high = std::fma(a.high_, b.high_, 0.0);  // which no later sum can absorb
    return {high, std::fma(a.high_, b.high_, -high) + (a.high_ * b.low_ + a.low_ * b.high_),
            a.exponent_ + b.exponent_};
  }
  // This and the root take one step of Newton's method from a double.
  friend Wide operator/(const Wide& a, const Wide& b) {
    if (a.is_special() || b.is_special()) return a.high_ / b.high_;
    const Wide inverse(1 / b.high_, 0, -b.exponent_), guess = a * inverse;
    return guess + (a - guess * b) * inverse;
  }
  friend Wide sqrt(const Wide& a) {
    if (a.is_special() || a.high_ < 0) return std::sqrt(a.high_);
    const Wide guess(std::sqrt(std::ldexp(a.high_, a.exponent_ % 2)), 0, a.exponent_ / 2);
    return (guess + a / guess) / 2;
  }
  friend Wide abs(const Wide& a) { return std::signbit(a.high_) ? -a : a; }
  friend bool isfinite(const Wide& a) { return std::isfinite(a.high_); }
  friend bool operator<(const Wide& a, const Wide& b) { return (a - b).high_ < 0; }

 private:
  Wide(double high, double low, int exponent) : Wide(high + low) {
    if (is_special()) return;
    low_ = std::ldexp(lost_in_sum(high, low), -exponent_), exponent_ += exponent;
  }
  static double lost_in_sum(double a, double b) {
    return std::abs(a) < std::abs(b) ? a - ((a + b) - b) : b - ((a + b) - a);
  }
  bool is_special() const { return high_ == 0 || !std::isfinite(high_); }

  double high_, low_ = 0;
  int exponent_ = 0;
};

}  // namespace test
