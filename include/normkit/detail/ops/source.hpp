// A source forms the values that are normalized. The plain one reads x.
#ifndef NORMKIT_OPS_SOURCE
#define NORMKIT_OPS_SOURCE
#include "normkit/detail/ops/operand.hpp"

NORMKIT_BEGIN_DETAIL
// A source's values may be `kept` in a tensor, whose type it then Rounds them to or not. If so,
// rows keep them while they are measured, and read them back unless they went past the cache. All
// else forms them anew in each pass.
template <class X, class Values = Absent, class Rounds = std::true_type> struct Source {
  static constexpr bool reads_kept = Rounds::value && !is_none<Values>;
  static constexpr bool reads_sum = reads_kept && has_shape<Values, Shape::sum>;
  static constexpr bool stashes = has_shape<Values, Shape::stash>;

  X x;
  Values kept;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    visitor(x, "x", Pass::measure);
    visitor(kept, "sum", Pass::write);
  }
  NORMKIT_INLINE void check(const Geometry&) const {}
};

template <class T, class Held> NORMKIT_INLINE auto x_of(const Held& x) {
  static_assert(std::is_same_v<ElementOf<Held>, T>,
                "normkit: x must have the element type of the functor.");
  static_assert(is_always_present<Held>, "normkit: x cannot be absent.");
  return detail::input<RealFor<T>>(x);
}

template <class T, class Held> NORMKIT_INLINE auto source_of(const Held& x) {
  return Source<decltype(detail::x_of<T>(x))>{detail::x_of<T>(x), none};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/source.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class X, class A> NORMKIT_HOT typename A::B form(const Source<X>& source, A at) {
  return at.load(source.x);
}

// Whether values are stored in the first pass, or were there before it.
template <class S, class A> NORMKIT_HOT bool is_kept_early([[maybe_unused]] const S& source, A) {
  if constexpr (S::reads_kept && A::mode == Mode::any) return source.kept.is_kept;
  return S::reads_kept;
}

// A sum that is rounded would cost more to form again than streaming it saves.
template <class S, class = void> inline constexpr bool may_stream_sum = false;
template <class S> inline constexpr bool may_stream_sum<S, std::enable_if_t<S::reads_sum>> =
    has_wide_registers&& std::is_same_v<typename decltype(S::kept)::Element, float>;

// The value to normalize.
template <class S, class A> NORMKIT_HOT typename A::B read(const S& source, A at) {
  if constexpr (!S::reads_kept) {
    return form(source, at);
  } else {
    using T = typename decltype(source.kept)::Element;
    if constexpr (may_stream_sum<S> && A::mode == Mode::rows) {
      if (at.streaming == Streaming::pieces && source.kept.streams()) return form(source, at);
    }
    if (A::mode != Mode::plain && is_kept_early(source, at)) return at.load(source.kept);
    typename A::B value = form(source, at);
    if (A::mode == Mode::plain) {
      at.store(source.kept, value);
      return is_half<T> ? at.load(source.kept) : value;
    }
    return at.template rounded<T>(value, source.kept.storage);
  }
}

// Stores a value that was not kept while it was measured. Its inputs are not read again.
template <class S, class A> NORMKIT_HOT void keep(const S& source, const typename A::B& x, A at) {
  if constexpr (has_shape<decltype(source.kept), Shape::sum>) {
    if (source.kept.is_present() && !is_kept_early(source, at)) at.store(source.kept, x);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
