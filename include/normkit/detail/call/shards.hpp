// Binds the arguments of a sharded norm.
#pragma once

#include "normkit/detail/call/functor.hpp"
#include "normkit/detail/stats/shards.hpp"

NORMKIT_BEGIN_DETAIL
// As the first half, it is the library's own option, for a call without other outputs.
template <class MomentsView, class SumsView, bool Exports = false> struct MergedOption
    : Option<OptionKind::merged> {
  MomentsView moments;
  SumsView sums;

  template <class P, class Real = typename P::Real> Shard<Real> shard(Family family) const {
    static_assert(
        P::backward != is_none<SumsView>,
        "normkit: the forward takes merged(moments), and the backward merged(moments, sums).");
    static_assert(P::phases % 2 == 0, "normkit: a sharded norm needs a plain tensor for y.");
    if (family != Family::layer && family != Family::rms)
      fail(name_of(family, P::backward),
           "was given merged moments, but only LayerNorm and RMSNorm span shards");
    if constexpr (P::backward) {
      const auto exchange = Exports ? &export_gradient_sums<Real> : &import_gradient_sums<Real>;
      return {exchange, operand_of(moments), operand_of(sums), Exports};
    } else {
      const auto exchange = Exports ? &export_moments<Real> : &import_moments<Real>;
      return {exchange, operand_of(moments), {}, Exports};
    }
  }
};

template <class Element, class A> constexpr void check_holds() {
  static_assert(std::is_same_v<ElementOf<A>, Element> && is_always_present<A>,
                "normkit: moments must hold nk::Moments, and sums nk::GradientSums.");
}

template <class Results, class... Options> constexpr void check_first_half() {
  static_assert(
      ((has_option<OptionKind::on, Options> || has_option<OptionKind::part, Options>)&&...),
      "normkit: the first half of a sharded norm takes no option but nk::on or nk::part.");
  static_assert(is_writable<Results>, "normkit: an output must not be const.");
}

template <Family Kind, class T, class X, class Results, class... Options>
void measure_shard(const Settings& settings, X&& x, Results&& moments, const Options&... options) {
  check_holds<Moments, Results>();
  check_first_half<Results, Options...>();
  const auto& held_x = detail::hold(x);
  const MergedOption<Held<Results>, Absent, true> half{{}, detail::hold(moments), none};
  auto p = detail::forward_pipeline<Kind, T, -1>(settings, held_x, none, none, Store<Absent>{});
  detail::run<Kind>(p, settings, half, options...);
}

template <Family Kind, class T, class Dy, class X, class Weight, class Given, class Results,
          class... Options>
void sum_shard(const Settings& settings, Dy&& dy, X&& x, Weight&& weight, Given&& moments,
               Results&& sums, const Options&... options) {
  check_holds<Moments, Given>();
  check_holds<GradientSums, Results>();
  check_first_half<Results, Options...>();
  const MergedOption<Held<Given>, Held<Results>, true> half{
      {}, detail::hold(moments), detail::hold(sums)};
  detail::call_backward<Kind, T, -1>(settings, detail::hold(dy), detail::hold(x),
                                     detail::hold(weight), none, none, none, half, options...);
}
NORMKIT_END_DETAIL
