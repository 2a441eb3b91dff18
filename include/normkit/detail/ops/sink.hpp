// A sink takes the results. The plain one stores them in y. One with `phases` has the results put
// in a buffer `until_buffer`, and its `drain` then finds a tile of them there. One that `surveys`
// is shown all tiles of a wide row once before, and then writes only its per-group output.
#ifndef NORMKIT_OPS_SINK
#define NORMKIT_OPS_SINK
#include "normkit/detail/ops/tile.hpp"

NORMKIT_BEGIN_DETAIL
template <class Y> struct Store {
  static constexpr int phases = 0;
  static constexpr bool surveys = false, pulls = false;

  Y y;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor, Pass pass = Pass::write) {
    visitor(y, "y", pass);
  }
  NORMKIT_INLINE void check(const Geometry&) const {}
  NORMKIT_INLINE Store& last() { return *this; }
  NORMKIT_INLINE const Store& last() const { return *this; }
  template <class Real, Mode> NORMKIT_INLINE Store until_buffer(const Tile&) const { return *this; }
};

template <class Sink> inline constexpr bool is_store = false;
template <class Y> inline constexpr bool is_store<Store<Y>> = true;

template <class Real, class Held> NORMKIT_INLINE auto sink_of(const Held& y) {
  static_assert(is_always_present<Held>, "normkit: y cannot be absent.");
  return Store<decltype(detail::output<Real>(y))>{detail::output<Real>(y)};
}

// A buffer holds values, and after them as many floats for the quantizer of a double norm.
template <class Real>
inline constexpr Index buffered_bytes = sizeof(Real) + (sizeof(Real) == 8 ? sizeof(float) : 0);
template <class Real>
inline constexpr Index tile_buffer_elements = power_of_two_up_to(tuning::tile_buffer_bytes /
                                                                 buffered_bytes<Real>);

template <class T, class Real> NORMKIT_HOT T* in_buffer(const Tile& tile) {
  void* const start =
      static_cast<Real*>(tile.buffer) + (std::is_same_v<T, Real> ? 0 : tile.capacity);
  return static_cast<T*>(start) + tile.origin + tile.first_line * tile.pitch + tile.first_element;
}

template <class T> using ToBuffer = Store<Tensor<T, Shape::like_x>>;
template <class T, class Real> NORMKIT_HOT ToBuffer<T> to_buffer(const Tile& tile) {
  return {{operand_of(in_buffer<T, Real>(tile), tile.pitch)}};
}

NORMKIT_INLINE void check_last_axis(const Geometry& geometry, const char* user) {
  if (geometry.channel_groups > 0) fail(geometry.who, "%s needs a norm over the last axis", user);
  if (geometry.first == geometry.x->rank - 1) return;
  fail(geometry.who, "%s needs the last axis of x %s alone, but got axes %d to %d", user,
       shape_text(*geometry.x).chars, geometry.first, geometry.last);
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/sink.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Y, class A>
NORMKIT_HOT void put(const Store<Y>& sink, const typename A::B& v, A at) {
  at.store(sink.y, v);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
