// From a Problem to the functors and element types that it names.
#pragma once

#include <normkit/normkit.hpp>
#include <stdexcept>

#include "support/problem.hpp"

namespace test {

template <class X, class Parameter = X, class Out = X> struct TypeSet {
  using XType = X;
  using ParameterType = Parameter;
  using OutType = Out;
  using Real = std::conditional_t<std::is_same_v<X, double>, double, float>;
};

template <class Function> void with_types(const Types& types, Function function) {
  const auto are = [&](const Types& known) {
    return types.x == known.x && types.parameter == known.parameter && types.out == known.out;
  };
  if (are(all_types[0])) return function(TypeSet<float>{});
  if (are(all_types[1])) return function(TypeSet<double>{});
  if (are(all_types[2])) return function(TypeSet<nk::float16>{});
  if (are(all_types[3])) return function(TypeSet<nk::bfloat16>{});
  if (are(all_types[4])) return function(TypeSet<nk::bfloat16, float, nk::bfloat16>{});
  if (are(all_types[5])) return function(TypeSet<float, nk::float16, nk::bfloat16>{});
  throw std::logic_error("these element types are not in all_types");
}

template <class Functor> Functor with_conventions(Functor norm, const Problem& p) {
  if (p.round_before_weight) norm = norm.round_before_weight();
  return p.one_plus_weight ? norm.one_plus_weight() : norm;
}

// Calls function(functor) for one of the centred norms, or for one of the others.
template <class T, bool Centred, class Function>
void with_functor(const Problem& p, Function function) {
  const auto call = [&](auto norm) { function(with_conventions(norm, p)); };
  const nk::Axes axes{p.first, p.last};
  const nk::Groups groups{p.channel_groups};
  if constexpr (Centred) {
    if (p.norm == Norm::layer) return call(nk::LayerNorm<T, nk::dynamic>{p.epsilon, axes});
    if (p.first == 1) return call(nk::GroupNorm<T>{p.epsilon, groups});
    call(nk::GroupNorm<T, -1>{p.epsilon, groups});
  } else {
    if (p.norm == Norm::rms) return call(nk::RMSNorm<T, nk::dynamic>{p.epsilon, axes});
    const nk::ScaleNorm<T, nk::dynamic> scale{p.epsilon, axes};
    call(p.clamp_norm ? scale.clamp_norm() : scale);
  }
}

// Asks to be used for jobs that are small enough to test quickly.
struct EagerExecutor {
  static constexpr bool wakes_quickly = true;
  const Executor& executor;

  template <class Task> void operator()(std::size_t count, const Task& task) const {
    executor(count, task);
  }
};

// Passes the problem's executor or share on, and no option at all without one.
template <class Call> void with_executor(const Problem& p, Call call) {
  if (p.executor) return call(nk::on(EagerExecutor{p.executor}));
  if (p.shares > 0) return call(nk::part(p.share, p.shares));
  call();
}

}  // namespace test
