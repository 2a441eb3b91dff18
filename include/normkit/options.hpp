// The trailing options of a call. They may come in any order.
#pragma once

#include "normkit/detail/vocabulary/arguments.hpp"

namespace normkit {
namespace detail {

// What an executor is given to call.
struct Task {
  void (*run)(const void* work, std::size_t index);
  const void* work;

  NORMKIT_NO_SYMBOL void operator()(std::size_t index) const noexcept { run(work, index); }
};

enum class OptionKind {
  stats,
  accumulate,
  add_gradient,
  residual_gradient,
  on,
  merged,
  then,
  part
};

template <OptionKind Kind> struct Option { static constexpr int option_bit = 1 << int(Kind); };

template <class Mean, class Rstd> struct StatsOption : Option<OptionKind::stats> {
  Mean mean;
  Rstd rstd;
};

struct AccumulateOption : Option<OptionKind::accumulate> {};

template <class Gradient> struct AddGradientOption : Option<OptionKind::add_gradient> {
  Gradient gradient;
};

template <class Gradient> struct ResidualGradientOption : Option<OptionKind::residual_gradient> {
  Gradient gradient;
  double alpha;
};

// Holds a reference to an lvalue, and an rvalue itself. A const option may still change either.
template <class T> struct Changeable { mutable T value; };
template <class T> struct Changeable<T&> { T& value; };

template <class Executor> struct OnOption : Option<OptionKind::on> {
  Changeable<Executor> executor;
};

struct PartOption : Option<OptionKind::part> {
  Index ith, nth;
};

}  // namespace detail

/// Makes a backward add to dweight and dbias, which must then not be 16-bit.
inline constexpr detail::AccumulateOption accumulate_parameters{};

inline namespace NORMKIT_BUILD {

/// Where a LayerNorm or GroupNorm writes its statistics, and where its backward reads them.
/// Each is dense, with one float for each group (double under double), or is `none`.
template <class Mean, class Rstd>
NORMKIT_INLINE detail::StatsOption<detail::Kept<Mean>, detail::Kept<Rstd>> stats(Mean&& mean,
                                                                                 Rstd&& rstd) {
  return {detail::blank, detail::hold(mean), detail::hold(rstd)};
}

/// The same for RMSNorm and ScaleNorm, which have no mean.
template <class Rstd>
NORMKIT_INLINE detail::StatsOption<std::nullptr_t, detail::Kept<Rstd>> stats(Rstd&& rstd) {
  return {detail::blank, detail::blank, detail::hold(rstd)};
}

/// Makes a backward write dx = gradient + the norm's gradient. `add_gradient(dx)` is `dx +=`.
/// An empty std::optional adds nothing.
template <class Gradient>
detail::AddGradientOption<detail::Kept<Gradient>> add_gradient(Gradient&& gradient) {
  return {detail::blank, detail::hold(gradient)};
}

/// Makes a backward also write dresidual = alpha * dx: the gradient of the residual in
/// `add(x, residual, sum).alpha(alpha)`.
template <class Gradient>
detail::ResidualGradientOption<detail::Kept<Gradient>> residual_gradient(Gradient&& dresidual,
                                                                         double alpha) {
  static_assert(detail::is_always_present<Gradient>,
                "normkit: residual_gradient needs a tensor; leave the option out to write none.");
  return {detail::blank, detail::hold(dresidual), alpha};
}

/// Runs a large call in parallel, with the same bits. `executor(count, task)` must call `task(i)`
/// once for each std::size_t i in [0, count), in any order and on any threads, and return when all
/// are done. Tasks never throw or wait. An lvalue is referred to, and an rvalue is owned.
///
/// An executor whose workers spin between jobs may declare
/// `static constexpr bool wakes_quickly = true;` to be used for smaller jobs too.
template <class Executor> detail::OnOption<Executor> on(Executor&& executor) {
  static_assert(std::is_invocable_v<Executor&, std::size_t, detail::Task&>,
                "normkit: an executor must be callable as executor(count, task).");
  return {{}, {static_cast<Executor&&>(executor)}};
}

/// For an engine whose `nth` threads all enter the operator: this call does share `ith` of the
/// groups, and starts no thread. The shares are disjoint, cover every group, and give the bits of
/// one whole call. It is an Error together with `on`, or with a parameter's gradient.
inline detail::PartOption part(detail::Integer ith, detail::Integer nth) {
  return {{}, ith.value(), nth.value()};
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit
