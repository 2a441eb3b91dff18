// Binds the arguments of a sharded norm.
#pragma once

#include "normkit/detail/call/functor.hpp"
#include "normkit/detail/stats/shards.hpp"

namespace normkit::detail {

template <class MomentsView, class SumsView> struct MergedOption {
  MomentsView moments;
  SumsView sums;
};

inline namespace NORMKIT_BUILD {

template <class Element, class A> constexpr void check_holds() {
  static_assert(std::is_same_v<ElementOf<A>, Element> && is_always_present<A>,
                "normkit: moments must hold nk::Moments, and sums nk::GradientSums.");
}

// Moments that cover fewer elements than this shard were never merged, or never filled.
inline void check_counts(const Operand& given, const Geometry& geometry) {
  const auto* const moments = static_cast<const Moments*>(given.data);
  for (Index group = 0; group < geometry.groups; ++group) {
    if (moments[group].count >= static_cast<double>(geometry.width)) continue;
    fail(geometry.who, "moments[%" PRId64 "] counts %g elements, but this shard alone has %" PRId64,
         group, moments[group].count, geometry.width);
  }
}

template <class MomentsView, class SumsView>
struct OptionReader<MergedOption<MomentsView, SumsView>> {
  static constexpr OptionKind kind = OptionKind::merged;

  template <Family Kind, class P, class E>
  static void apply(E& extras, const MergedOption<MomentsView, SumsView>& option) {
    static_assert(
        P::backward != is_none<SumsView>,
        "normkit: the forward takes merged(moments), and the backward merged(moments, sums).");
    static_assert(!P::buffered, "normkit: a sharded norm needs a plain tensor for y.");
    if (Kind != Family::layer && Kind != Family::rms) {
      fail(name_of(Kind, P::backward),
           "was given merged moments, but only LayerNorm and RMSNorm span shards");
    }
    extras.moments = operand_of(option.moments);
    extras.check_merged = &check_counts;
    if constexpr (P::backward) {
      extras.sums = operand_of(option.sums);
      extras.exchange = &import_gradient_sums<typename P::Real>;
    } else {
      extras.exchange = &import_moments<typename P::Real>;
    }
  }
};

// The library's own option, which turns a call without outputs into the first half of a shard's.
struct FirstHalf {
  Operand moments, sums;
};

template <> struct OptionReader<FirstHalf> {
  static constexpr OptionKind kind = OptionKind::merged;

  template <Family, class P, class E> static void apply(E& extras, const FirstHalf& option) {
    extras.moments = option.moments;
    extras.sums = option.sums;
    extras.is_first_half = true;
    if constexpr (P::backward) {
      extras.check_merged = &check_counts;
      extras.exchange = &export_gradient_sums<typename P::Real>;
    } else {
      extras.exchange = &export_moments<typename P::Real>;
    }
  }
};

template <class Results, class... Options> constexpr void check_first_half() {
  static_assert(((OptionReader<Options>::kind == OptionKind::on) && ...),
                "normkit: the first half of a sharded norm takes no option but nk::on.");
  static_assert(is_writable<Results>, "normkit: an output must not be const.");
}

template <Family Kind, class T, class X, class Results, class... Options>
void measure_shard(const Settings& settings, X&& x, Results&& moments, const Options&... options) {
  check_holds<Moments, Results>();
  check_first_half<Results, Options...>();
  const auto& held_x = detail::hold(x);
  const auto& held_moments = detail::hold(moments);
  auto p = detail::forward_pipeline<Kind, T, -1>(settings, held_x, none, none, Store<None>{});
  detail::run<Kind>(p, settings, FirstHalf{operand_of(held_moments), {}}, options...);
}

template <Family Kind, class T, class Dy, class X, class Weight, class Given, class Results,
          class... Options>
void sum_shard(const Settings& settings, Dy&& dy, X&& x, Weight&& weight, Given&& moments,
               Results&& sums, const Options&... options) {
  check_holds<Moments, Given>();
  check_holds<GradientSums, Results>();
  check_first_half<Results, Options...>();
  detail::call_backward<Kind, T, -1>(
      settings, detail::hold(dy), detail::hold(x), detail::hold(weight), none, none, none,
      FirstHalf{operand_of(detail::hold(moments)), operand_of(detail::hold(sums))}, options...);
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
