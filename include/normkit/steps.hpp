// Steps that follow the weight and bias in a forward call: `nk::then(nk::plus(stream))`.
// Each takes its input rounded to the functor's type, and computes in fp32 (double under double).
#pragma once

#include "normkit/options.hpp"

namespace normkit {
namespace detail {

// The base of every step that a caller may pass to `then`.
struct AnyStep {};

template <class Name, class Held> struct OperandStep : AnyStep {
  static_assert(is_always_present<Held>, "normkit: the operand of a step cannot be absent.");
  Held operand;
};

struct SiluStep : AnyStep {};

template <class Cos, class Sin> struct RopeStep : AnyStep {
  static_assert(is_always_present<Cos> && is_always_present<Sin>,
                "normkit: the tables of rope cannot be absent.");
  Cos cos;
  Sin sin;
  bool is_interleaved;

  /// Pairs element 2i with 2i + 1, as GPT-J does.
  [[nodiscard]] NORMKIT_NO_SYMBOL RopeStep interleaved() const&& {
    RopeStep step = *this;
    step.is_interleaved = true;
    return step;
  }
  [[nodiscard]] NORMKIT_NO_SYMBOL RopeStep interleaved() const& {
    return detail::still_alive(*this).interleaved();
  }
};

template <class Function> struct CustomStep : AnyStep { Changeable<Function> function; };

template <class First, class Rest> struct StepList {
  First first;
  Rest rest;
};

template <class List> struct ThenOption : Option<OptionKind::then> { List steps; };

inline namespace NORMKIT_BUILD {

struct Plus;
struct Times;
struct TimesSilu;

template <class... Steps> struct ListOf {
  using Type = Absent;
  static NORMKIT_INLINE Type make() { return none; }
};
template <class First, class... Rest> struct ListOf<First, Rest...> {
  static_assert(std::is_base_of_v<AnyStep, Bare<First>>,
                "normkit: nk::then takes steps, such as nk::silu or nk::plus(t).");
  using Type = StepList<Bare<First>, typename ListOf<Rest...>::Type>;
  static NORMKIT_INLINE Type make(First&& first, Rest&&... rest) {
    return {static_cast<First&&>(first), ListOf<Rest...>::make(static_cast<Rest&&>(rest)...)};
  }
};

}  // namespace NORMKIT_BUILD
}  // namespace detail

/// v * sigmoid(v).
inline constexpr detail::SiluStep silu{};

inline namespace NORMKIT_BUILD {

/// An option of the forward: runs the steps in order, before the store or the sink. The result has
/// the bits of a plain call into a tensor of the functor's type, followed by one pass for each
/// step.
template <class... Steps> NORMKIT_INLINE auto then(Steps&&... steps) {
  using List = detail::ListOf<Steps...>;
  static_assert(detail::Lifetimes<Steps...>::hold);
  return detail::ThenOption<typename List::Type>{detail::blank,
                                                 List::make(static_cast<Steps&&>(steps)...)};
}

/// v + t. An operand has x's shape or a parameter's, and may be the very same view as y.
template <class T> NORMKIT_INLINE detail::OperandStep<detail::Plus, detail::Kept<T>> plus(T&& t) {
  return {detail::blank, detail::hold(t)};
}

/// v * t.
template <class T> NORMKIT_INLINE detail::OperandStep<detail::Times, detail::Kept<T>> times(T&& t) {
  return {detail::blank, detail::hold(t)};
}

/// v * silu(z).
template <class Z>
NORMKIT_INLINE detail::OperandStep<detail::TimesSilu, detail::Kept<Z>> times_silu(Z&& z) {
  return {detail::blank, detail::hold(z)};
}

/// Turns each pair (a, b) into (a cos - b sin, b cos + a sin), under a norm over the last axis.
/// The tables have x's rank, 1 wherever they repeat, and a last extent h of at most half the width.
/// Element i pairs with i + h, and those from 2h on pass through.
template <class Cos, class Sin>
NORMKIT_INLINE detail::RopeStep<detail::Kept<Cos>, detail::Kept<Sin>> rope(Cos&& cos, Sin&& sin) {
  return {detail::blank, detail::hold(cos), detail::hold(sin), detail::blank};
}

/// `function(float* values, std::size_t count, std::size_t group, std::size_t first)` changes in
/// place `count` values of that group, from its element `first` on. It may run on any thread, and
/// must not throw. An lvalue is referred to, and an rvalue is owned.
template <class Function> detail::CustomStep<Function> custom(Function&& function) {
  return {{}, {static_cast<Function&&>(function)}};
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit
