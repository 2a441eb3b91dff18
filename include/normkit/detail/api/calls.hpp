// The forward and backward calls that all functors share: from typed arguments to one erased Call.
#pragma once

#include "normkit/detail/api/options.hpp"
#include "normkit/fusions.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// What stands in x's place, seen as a source with its tensors held.
template <class A, class = Bare<A>> struct SourceParts {
  static constexpr Source kind = Source::plain;
  using X = A;
  using Other = None;
  using Sum = None;

  static decltype(auto) hold(std::remove_reference_t<A>& x) { return detail::hold(x); }
  static void bind(Call& call, const Held<A>& x) { detail::bind(call, role::x, x); }
};

template <class A, Source From, class XView, class OtherView, class SumView>
struct SourceParts<A, FusedSource<From, XView, OtherView, SumView>> {
  static constexpr Source kind = From;
  using X = XView;
  using Other = OtherView;
  using Sum = SumView;

  static const Bare<A>& hold(const Bare<A>& source) { return source; }
  static void bind(Call& call, const Bare<A>& source) {
    detail::bind(call, role::x, source.x);
    detail::bind(call, role::other, source.other);
    detail::bind(call, role::side, source.sum);
    call.alpha = source.factor;
  }
};

// The same for y's place. A sink also runs the call, once everything else is bound.
template <class A, class = Bare<A>> struct SinkParts {
  static constexpr Sink kind = Sink::plain;
  using Y = A;

  static decltype(auto) hold(std::remove_reference_t<A>& y) { return detail::hold(y); }
  template <class S> static void run(Call& call, const Held<A>& y) {
    static_assert(is_always_present<A>, "normkit: y cannot be absent.");
    detail::bind(call, role::out, y);
    execute<S>(call);
  }
};

template <class A, Sink To, class Values, class Packed>
struct SinkParts<A, QuantizedSink<To, Values, Packed>> {
  static constexpr Sink kind = To;
  using Y = None;

  static const Bare<A>& hold(const Bare<A>& sink) { return sink; }
  template <class S> static void run(Call& call, const Bare<A>& sink) {
    static_assert(
        To != Sink::int8 || std::is_same_v<Packed, View<typename S::Real>>,
        "normkit: the scales of quantize_int8 must be writable and of the statistics' type.");
    detail::bind(call, role::out, sink.values);
    detail::bind(call, role::packed, sink.packed);
    execute<S>(call);
  }
};

template <class Real, class... Elements> constexpr bool check_elements() {
  constexpr bool valid = (mixes_with<Real, Elements> && ...);
  static_assert(
      valid, "normkit: tensors must hold float, nk::float16 or nk::bfloat16, or all hold double.");
  return valid;
}

NORMKIT_INLINE void begin_call(Call& call, const Form& form, const Settings& settings) {
  call.form = form;
  call.phase = Phase::whole;
  call.accumulate = false;
  call.settings = &settings;
  call.alpha = 1;
  call.executor.run = nullptr;
  call.present = 0;
  NORMKIT_UNROLL
  for (Operand& operand : call.operand) operand.data = nullptr;
}

template <Family Kind, class T, class X, class Weight, class Bias, class Y> using ForwardSignature =
    Signature<RealFor<T>, is_centred(Kind), false, SourceParts<X>::kind, SinkParts<Y>::kind, T,
              ElementOf<typename SourceParts<X>::Other>, void, ElementOf<typename SinkParts<Y>::Y>,
              ElementOf<typename SourceParts<X>::Sum>, ElementOf<Weight>, ElementOf<Bias>, void,
              void>;

template <class T, class X> constexpr bool check_source() {
  using Parts = SourceParts<X>;
  constexpr bool matches = std::is_same_v<ElementOf<typename Parts::X>, T>;
  static_assert(matches, "normkit: x must have the element type of the functor.");
  static_assert(is_always_present<typename Parts::X>, "normkit: x cannot be absent.");
  static_assert(is_writable<typename Parts::Sum>, "normkit: an output must not be const.");
  return matches && check_elements<RealFor<T>, ElementOf<typename Parts::Other>,
                                   ElementOf<typename Parts::Sum>>();
}

template <Family Kind, class T, class X, class Weight, class Bias, class Y, class... Options>
void call_forward(const Settings& settings, X&& x, Weight&& weight, Bias&& bias, Y&& y,
                  const Options&... options) {
  using S = ForwardSignature<Kind, T, X, Weight, Bias, Y>;
  static_assert(is_writable<typename SinkParts<Y>::Y>, "normkit: an output must not be const.");
  static_assert(Kind != Family::group || (S::source == Source::plain && S::sink == Sink::plain),
                "normkit: GroupNorm takes no fused source or sink.");
  if constexpr (check_source<T, X>() && check_elements<RealFor<T>, typename S::Out,
                                                       typename S::Weight, typename S::Bias>()) {
    const auto& source = SourceParts<X>::hold(x);
    const auto& held_weight = detail::hold(weight);
    const auto& held_bias = detail::hold(bias);
    const auto& sink = SinkParts<Y>::hold(y);
    Call call;
    begin_call(call, {Kind, false, S::source, S::sink}, settings);
    SourceParts<X>::bind(call, source);
    detail::bind(call, role::weight, held_weight);
    detail::bind(call, role::bias, held_bias);
    apply_options<S>(call, options...);
    SinkParts<Y>::template run<S>(call, sink);
  }
}

template <Family Kind, class T, class Dy, class X, class Weight, class Dx, class Dweight,
          class Dbias, class... Options>
void call_backward(const Settings& settings, Dy&& dy, X&& x, Weight&& weight, Dx&& dx,
                   Dweight&& dweight, Dbias&& dbias, const Options&... options) {
  using Addend = typename OptionElement<AddGradientOption, Options...>::Type;
  using Dresidual = typename OptionElement<ResidualGradientOption, Options...>::Type;
  using S = Signature<RealFor<T>, is_centred(Kind), true, Source::plain, Sink::plain, ElementOf<X>,
                      ElementOf<Dy>, Addend, ElementOf<Dx>, Dresidual, ElementOf<Weight>, void,
                      ElementOf<Dweight>, ElementOf<Dbias>>;
  constexpr bool present = is_always_present<X> && is_always_present<Dy>;
  static_assert(present, "normkit: dy and x cannot be absent.");
  static_assert(is_writable<Dx> && is_writable<Dweight> && is_writable<Dbias>,
                "normkit: an output must not be const.");
  if constexpr (present && check_elements<RealFor<T>, ElementOf<X>, ElementOf<Dy>, Addend,
                                          ElementOf<Dx>, Dresidual, ElementOf<Weight>,
                                          ElementOf<Dweight>, ElementOf<Dbias>>()) {
    const auto& held_dy = detail::hold(dy);
    const auto& held_x = detail::hold(x);
    const auto& held_weight = detail::hold(weight);
    const auto& held_dx = detail::hold(dx);
    const auto& held_dweight = detail::hold(dweight);
    const auto& held_dbias = detail::hold(dbias);
    Call call;
    begin_call(call, {Kind, true, Source::plain, Sink::plain}, settings);
    detail::bind(call, role::other, held_dy);
    detail::bind(call, role::x, held_x);
    detail::bind(call, role::weight, held_weight);
    detail::bind(call, role::out, held_dx);
    detail::bind(call, role::dweight, held_dweight);
    detail::bind(call, role::dbias, held_dbias);
    apply_options<S>(call, options...);
    execute<S>(call);
  }
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
