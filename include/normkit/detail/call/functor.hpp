// What all functors have in common: their settings, and the model conventions.
#pragma once

#include "normkit/detail/call/backward.hpp"
#include "normkit/detail/call/forward.hpp"

namespace normkit::detail {

template <class Derived, class T> class Functor {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double> || is_half<T>,
                "normkit: a functor's type must be float, double, nk::float16 or nk::bfloat16.");

 public:
  NORMKIT_NO_SYMBOL constexpr double epsilon() const { return settings_.epsilon; }

  /// A copy that rounds the normalized value to T before the weight, as Llama and Qwen do.
  /// The backward ignores that rounding.
  [[nodiscard]] NORMKIT_NO_SYMBOL constexpr Derived round_before_weight() const {
    return with(&Settings::round_before_weight);
  }

  /// A copy that multiplies by 1 + weight, formed in fp32, as Gemma and adaLN do.
  [[nodiscard]] NORMKIT_NO_SYMBOL constexpr Derived one_plus_weight() const {
    return with(&Settings::one_plus_weight);
  }

 protected:
  NORMKIT_NO_SYMBOL constexpr explicit Functor(const Settings& settings) : settings_(settings) {}

  NORMKIT_NO_SYMBOL constexpr Derived with(bool Settings::*convention) const {
    Derived copy = static_cast<const Derived&>(*this);
    copy.settings_.*convention = true;
    return copy;
  }

 private:
  friend NORMKIT_NO_SYMBOL constexpr const Settings& settings_of(const Functor& functor) {
    return functor.settings_;
  }

  Settings settings_;
};

}  // namespace normkit::detail
