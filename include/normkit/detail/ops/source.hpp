// A source forms the values that are normalized. The plain one reads x.
#ifndef NORMKIT_OPS_SOURCE
#define NORMKIT_OPS_SOURCE
#include "normkit/detail/ops/operand.hpp"

NORMKIT_BEGIN_DETAIL
// A source's values may be `kept` in a tensor, whose type they are then rounded to. Rows keep them
// while they are measured, and read them back, unless they stream. Other layouts form them anew in
// every pass.
template <class X, class Values = None> struct Source {
  static constexpr bool stashes = has_shape<Values, Shape::stash>;

  X x;
  Values kept;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    visitor(x, "x", Pass::measure);
    visitor(kept, "sum", Pass::write);
  }
  NORMKIT_INLINE void check(const Geometry&) const {}
};

// Forming values twice costs more than streaming saves, where they must also be rounded twice.
template <class Values> inline constexpr bool may_stream = false;
template <class T> inline constexpr bool may_stream<Tensor<T, Shape::like_x>> = !is_half<T>;

// Tells the compiler what a kernel's copy of a source does.
template <class S>
NORMKIT_HOT void assume_streaming([[maybe_unused]] S& source, [[maybe_unused]] bool streams) {
  if constexpr (may_stream<decltype(source.kept)>) source.kept.streams = streams;
}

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
template <class S, class A> NORMKIT_HOT bool is_kept_early(const S& source, A) {
  if constexpr (A::mode == Mode::any) return source.kept.is_kept;
  return !may_stream<decltype(source.kept)> || !source.kept.streams;
}

// The value to normalize.
template <class S, class A> NORMKIT_HOT typename A::B read(const S& source, A at) {
  if constexpr (is_none<decltype(source.kept)>) {
    return form(source, at);
  } else {
    using T = typename decltype(source.kept)::Element;
    if (A::mode != Mode::plain && is_kept_early(source, at)) return at.load(source.kept);
    typename A::B value = form(source, at);
    if (A::mode == Mode::plain && is_kept_early(source, at)) {
      at.store(source.kept, value);
      return is_half<T> ? at.load(source.kept) : value;
    }
    if constexpr (A::mode == Mode::any && std::is_same_v<T, float>) {
      if (source.kept.storage == Storage::float16) return value.template rounded<float16>();
      if (source.kept.storage == Storage::bfloat16) return value.template rounded<bfloat16>();
    }
    return value.template rounded<T>();
  }
}

// Stores a value that was not kept while it was measured. Its inputs are not read again.
template <class S, class A> NORMKIT_HOT void keep(const S& source, const typename A::B& x, A at) {
  if constexpr (has_shape<decltype(source.kept), Shape::like_x>) {
    if (!is_kept_early(source, at)) at.store(source.kept, x);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
