#include "support/functors.hpp"

namespace test {
namespace {

template <class Set> void forward_as(const Problem& p) {
  using X = typename Set::XType;
  const auto x = p.x.view<const X>();
  const auto weight = p.weight.optional<const typename Set::ParameterType>();
  const auto bias = p.bias.optional<const typename Set::ParameterType>();
  const auto y = p.y.view<typename Set::OutType>();
  const auto mean = p.mean.optional<typename Set::Real>();
  const auto rstd = p.rstd.optional<typename Set::Real>();
  with_executor(p, [&](const auto&... on) {
    if (p.centred()) {
      with_functor<X, true>(
          p, [&](auto norm) { norm(x, weight, bias, y, nk::stats(mean, rstd), on...); });
    } else {
      with_functor<X, false>(p, [&](auto norm) { norm(x, weight, y, on..., nk::stats(rstd)); });
    }
  });
}

}  // namespace

void forward(const Problem& problem) {
  with_types(problem.types, [&](auto set) { forward_as<decltype(set)>(problem); });
}

}  // namespace test
