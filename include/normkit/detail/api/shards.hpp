// Binds the arguments of a sharded norm.
#pragma once

#include "normkit/detail/api/functor.hpp"
#include "normkit/detail/kernels/exchange.hpp"

namespace normkit::detail {

template <class MomentsView, class SumsView> struct MergedOption {
  MomentsView moments;
  SumsView sums;
};

inline namespace NORMKIT_BUILD {

template <class Real, Exchange<Real> Step> void set_phase(Call& call, Phase phase) {
  static constexpr Exchange<Real> step = Step;
  call.phase = phase;
  call.exchange = &step;
}

template <class Element, class A> constexpr void check_holds() {
  static_assert(std::is_same_v<ElementOf<A>, Element> && is_always_present<A>,
                "normkit: moments must hold nk::Moments, and sums nk::GradientSums.");
}

// Moments that cover fewer elements than this shard were never merged, or never filled.
inline void check_counts(const Call& call) {
  const Geometry geometry = checked_geometry(call);
  check_arguments(call, geometry);
  const auto* const moments =
      static_cast<const Moments*>(static_cast<void*>(call.data(role::packed)));
  for (Index group = 0; group < geometry.groups; ++group) {
    if (moments[group].count >= static_cast<double>(geometry.width)) continue;
    fail(call.name(), "moments[%" PRId64 "] counts %g elements, but this shard alone has %" PRId64,
         group, moments[group].count, geometry.width);
  }
}

template <class MomentsView, class SumsView>
struct OptionReader<MergedOption<MomentsView, SumsView>> {
  static constexpr OptionKind kind = OptionKind::merged;

  template <class S>
  static void apply(Call& call, const MergedOption<MomentsView, SumsView>& option) {
    using Real = typename S::Real;
    static_assert(
        S::backward != std::is_same_v<SumsView, None>,
        "normkit: the forward takes merged(moments), and the backward merged(moments, sums).");
    static_assert(S::sink == Sink::plain, "normkit: a sharded norm needs a plain tensor for y.");
    if (call.form.family != Family::layer && call.form.family != Family::rms) {
      fail(call.name(), "was given merged moments, but only LayerNorm and RMSNorm span shards");
    }
    detail::bind(call, role::packed, option.moments);
    detail::bind(call, role::sums, option.sums);
    set_phase<Real, S::backward ? &import_gradient_sums<Real> : &import_moments<Real>>(
        call, Phase::apply);
    check_counts(call);
  }
};

template <class... Options> constexpr void check_only_executor() {
  static_assert(((OptionReader<Options>::kind == OptionKind::on) && ...),
                "normkit: the first half of a sharded norm takes no option but nk::on.");
}

template <Family Kind, class T, class X, class Results, class... Options>
void measure_shard(const Settings& settings, X&& x, Results&& moments, const Options&... options) {
  // The types of the usual second half, so that both share their kernels.
  using Bias = std::conditional_t<is_centred(Kind), View<T>, None>;
  using S = ForwardSignature<Kind, T, X, View<T>, Bias, View<T>>;
  check_holds<Moments, Results>();
  check_only_executor<Options...>();
  static_assert(is_writable<Results>, "normkit: an output must not be const.");
  if constexpr (check_source<T, X>()) {
    const auto& source = SourceParts<X>::hold(x);
    const auto& held_moments = detail::hold(moments);
    Call call;
    begin_call(call, {Kind, false, S::source, Sink::plain}, settings);
    SourceParts<X>::bind(call, source);
    detail::bind(call, role::packed, held_moments);
    set_phase<RealFor<T>, &export_moments<RealFor<T>>>(call, Phase::moments);
    apply_options<S>(call, options...);
    execute<S>(call);
  }
}

// An option of the library's own, which turns a backward without outputs into its first half.
template <class MomentsView, class SumsView> struct SumsOption {
  const MomentsView& moments;
  const SumsView& sums;
};

template <class MomentsView, class SumsView>
struct OptionReader<SumsOption<MomentsView, SumsView>> {
  static constexpr OptionKind kind = OptionKind::merged;

  template <class S>
  static void apply(Call& call, const SumsOption<MomentsView, SumsView>& option) {
    using Real = typename S::Real;
    detail::bind(call, role::packed, option.moments);
    detail::bind(call, role::sums, option.sums);
    set_phase<Real, &export_gradient_sums<Real>>(call, Phase::gradient_sums);
    check_counts(call);
  }
};

template <Family Kind, class T, class Dy, class X, class Weight, class Given, class Results,
          class... Options>
void sum_shard(const Settings& settings, Dy&& dy, X&& x, Weight&& weight, Given&& moments,
               Results&& sums, const Options&... options) {
  check_holds<Moments, Given>();
  check_holds<GradientSums, Results>();
  check_only_executor<Options...>();
  static_assert(is_writable<Results>, "normkit: an output must not be const.");
  const auto& held_moments = detail::hold(moments);
  const auto& held_sums = detail::hold(sums);
  call_backward<Kind, T>(settings, dy, x, weight, none, none, none,
                         SumsOption<Held<Given>, Held<Results>>{held_moments, held_sums},
                         options...);
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
