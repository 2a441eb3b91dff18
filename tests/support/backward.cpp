#include "support/functors.hpp"

namespace test {
namespace {

template <class Set, class... Options>
void backward_as(const Problem& p, const Options&... options) {
  using X = typename Set::XType;
  using Parameter = typename Set::ParameterType;
  const auto dy = p.dy.view<const typename Set::OutType>();
  const auto x = p.x.view<const X>();
  const auto weight = p.weight.optional<const Parameter>();
  const auto dx = p.dx.optional<X>();
  const auto dweight = p.dweight.optional<Parameter>();
  const auto dbias = p.dbias.optional<Parameter>();
  const auto mean = (p.reads_statistics ? p.mean : Tensor()).optional<const typename Set::Real>();
  const auto rstd = (p.reads_statistics ? p.rstd : Tensor()).optional<const typename Set::Real>();
  if (p.centred()) {
    with_functor<X, true>(p, [&](auto norm) {
      norm.backward()(dy, x, weight, dx, dweight, dbias, nk::stats(mean, rstd), options...);
    });
  } else {
    with_functor<X, false>(p, [&](auto norm) {
      norm.backward()(dy, x, weight, dx, dweight, options..., nk::stats(rstd));
    });
  }
}

// The extra options exist only for parameters that can accumulate, which keeps the build short.
template <class Set> void backward_with_options(const Problem& p) {
  if (!p.accumulate && !p.added_gradient) {
    return with_executor(p, [&](const auto&... on) { backward_as<Set>(p, on...); });
  }
  if constexpr (std::is_same_v<typename Set::ParameterType, typename Set::Real>) {
    if (!p.added_gradient) return backward_as<Set>(p, nk::accumulate_parameters);
    const auto added = nk::add_gradient(p.added_gradient.view<const typename Set::OutType>());
    const auto residual = nk::residual_gradient(p.dresidual.view<typename Set::XType>(), p.alpha);
    if (!p.accumulate) {
      return with_executor(p,
                           [&](const auto&... on) { backward_as<Set>(p, added, residual, on...); });
    }
    return backward_as<Set>(p, residual, nk::accumulate_parameters, added);
  }
  throw std::logic_error("these options need parameters of float or double");
}

}  // namespace

void backward(const Problem& problem) {
  with_types(problem.types, [&](auto set) { backward_with_options<decltype(set)>(problem); });
}

}  // namespace test
