// Keeps the views that are made for one call in registers. A kernel reads no layout, but any that
// its pipeline points to must be stored, by code that is as cold as the data. So the pipeline drops
// them, and gets copies if it needs them after all. Only temporaries are treated so: another view
// may lie in memory anyway, and its copy would add to the stack.
#pragma once

#include "normkit/detail/ops/operand.hpp"

NORMKIT_BEGIN_DETAIL
// For an argument as a forwarding reference deduces it. A container gets a new view in `hold`.
template <class A> constexpr bool has_temporary_view() {
  if constexpr (std::is_base_of_v<Fusion, Bare<A>>) {
    return false;
  } else {
    return is_always_present<A> &&
           !(std::is_lvalue_reference_v<A> && std::is_base_of_v<Held<A>, Bare<A>>);
  }
}

// From its extents, and from its strides unless it is dense.
NORMKIT_NOINLINE inline const Layout* completed(Layout& given, int rank, bool dense) {
  Layout layout = dense_layout(rank, given.extent);
  if (!dense) set_strides(layout, given.stride);
  return &(given = layout);
}

// The layout that one operand has dropped, if any.
template <bool IsTemporary> struct DroppedLayout {
  template <class T> NORMKIT_INLINE explicit DroppedLayout(const T&) {}
  template <class T> NORMKIT_INLINE void restore(const T&, Layout&) const {}
};

template <> struct DroppedLayout<true> {
  // A view of a higher or unknown rank is stored anyway, as the loops over its axes stay rolled.
  static constexpr int highest_rank = 2;

  const Layout* layout = nullptr;

  NORMKIT_INLINE explicit DroppedLayout(Operand& operand) {
    const int rank = operand.layout->rank;
    if (NORMKIT_IS_KNOWN(rank) && rank <= highest_rank)
      layout = operand.layout, operand.layout = nullptr;
  }
  NORMKIT_INLINE void restore(Operand& operand, Layout& copy) const {
    if (layout == nullptr) return;
    NORMKIT_UNROLL
    for (int axis = 0; axis < highest_rank; ++axis) {
      if (axis == layout->rank) break;
      copy.extent[axis] = layout->extent[axis];
      if (!layout->dense) copy.stride[axis] = layout->stride[axis];
    }
    operand.layout = completed(copy, layout->rank, layout->dense);
  }
};

template <bool X, bool Weight, bool Bias, bool Y> struct DroppedLayouts {
  DroppedLayout<X> x;
  DroppedLayout<Weight> weight;
  DroppedLayout<Bias> bias;
  DroppedLayout<Y> y;

  template <class P> NORMKIT_INLINE explicit DroppedLayouts(P& p)
      : x(p.source.x), weight(p.affine.weight.values), bias(p.affine.bias), y(y_of(p)) {}
  // The copies are apart, so that those which are not needed take no stack.
  template <class P> NORMKIT_INLINE void restore(P& p, Layout& of_x, Layout& of_weight,
                                                 Layout& of_bias, Layout& of_y) const {
    x.restore(p.source.x, of_x), weight.restore(p.affine.weight.values, of_weight);
    bias.restore(p.affine.bias, of_bias), y.restore(y_of(p), of_y);
  }
  template <class P> static NORMKIT_INLINE auto& y_of([[maybe_unused]] P& p) {
    if constexpr (Y) return p.sink.last().y;
    if constexpr (!Y) return none;
  }
};

template <class... Arguments> using Temporaries =
    DroppedLayouts<has_temporary_view<Arguments>()...>;
using NoTemporaries = DroppedLayouts<false, false, false, false>;
NORMKIT_END_DETAIL
