// From a backward functor's arguments to its pipeline.
#pragma once

#include "normkit/detail/call/general.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real, Shape Kind, bool Accumulates, class Held>
NORMKIT_INLINE auto parameter_gradient(const Held& held) {
  static_assert(
      !Accumulates || !is_half<ElementOf<Held>>,
      "normkit: accumulate_parameters needs float gradients, as 16-bit sums would stall.");
  auto gradient = detail::output<Real, Kind>(held);
  if constexpr (!is_none<Held>) gradient.adds = Accumulates && gradient.is_present();
  return gradient;
}

// The tensors are as `hold` gives them.
template <Family Kind, class T, int First, class Dy, class X, class W, class Dx, class Dweight,
          class Dbias, class... Options>
void call_backward(const Settings& settings, const Dy& dy, const X& x, const W& weight,
                   const Dx& dx, const Dweight& dweight, const Dbias& dbias,
                   const Options&... options) {
  using Real = RealFor<T>;
  constexpr bool adds = has_option<OptionKind::accumulate, Options...>;
  static_assert(is_always_present<X> && is_always_present<Dy>,
                "normkit: dy and x cannot be absent.");
  constexpr AddGradientOption<Absent> no_addend{};
  constexpr ResidualGradientOption<Absent> no_residual{};
  const auto& addend = detail::option<OptionKind::add_gradient>(options..., no_addend);
  const auto& residual = detail::option<OptionKind::residual_gradient>(options..., no_residual);

  auto x_in = detail::input<Real>(x);
  auto dy_in = detail::input<Real>(dy);
  auto weight_in = detail::input<Real, shape_of_weight(Kind)>(weight);
  auto addend_in = detail::input<Real>(addend.gradient);
  auto dx_out = detail::output<Real>(dx);
  auto dresidual_out = detail::output<Real>(residual.gradient);
  auto dweight_out = detail::parameter_gradient<Real, shape_of_weight(Kind), adds>(dweight);
  auto dbias_out = detail::parameter_gradient<Real, Shape::parameter, adds>(dbias);
  Backward<NormOf<Kind, T, First>,
           BackwardInputs<decltype(x_in), decltype(dy_in), decltype(weight_in)>,
           InputGradient<decltype(addend_in), decltype(dx_out), decltype(dresidual_out)>,
           ParameterGradients<decltype(dweight_out), decltype(dbias_out)>>
      p;
  p.source.x = x_in, p.dy = dy_in, p.weight = {weight_in, offset_if(settings.one_plus_weight)};
  p.input = {addend_in, dx_out, dresidual_out, alpha_of(residual.alpha)};
  p.parameters = {dweight_out, dbias_out};
  detail::run_general<Kind>(p, settings, -1, options...);
}
NORMKIT_END_DETAIL
