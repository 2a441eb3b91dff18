// Keeps the views that are made for one call in registers. A kernel reads no layout, but any that
// its pipeline points to must be stored, by code that is as cold as the data. So the pipeline drops
// them, and gets copies if it needs them after all. Only temporaries are treated so: another view
// may lie in memory anyway, and its copy would add to the stack.
#pragma once

#include "normkit/detail/call/options.hpp"

NORMKIT_BEGIN_DETAIL
// Whether an argument, as a forwarding reference deduces it, puts no lasting or optional view into
// a pipeline. A container gets a new view in `hold`.
template <class A> constexpr bool is_made_for_call() {
  if constexpr (std::is_base_of_v<Fusion, Bare<A>>) {
    return !std::is_lvalue_reference_v<A>;
  } else if constexpr (is_none<Bare<A>>) {
    return true;
  } else {
    return is_always_present<A> &&
           !(std::is_lvalue_reference_v<A> && std::is_base_of_v<Held<A>, Bare<A>>);
  }
}

template <class A> inline constexpr bool are_lasting_steps =
    std::is_lvalue_reference_v<A>&& has_option<OptionKind::then, Bare<A>>;

// Which parts of a pipeline have only such arguments.
template <bool Source, bool Affine, bool Sink> struct TemporaryParts {
  static constexpr bool source = Source, affine = Affine, sink = Sink;
};
template <class X, class Weight, class Bias, class Y, class... Options> using Temporaries =
    TemporaryParts<is_made_for_call<X>(), is_made_for_call<Weight>() && is_made_for_call<Bias>(),
                   is_made_for_call<Y>() && !(are_lasting_steps<Options> || ...)>;
using NoTemporaries = TemporaryParts<false, false, false>;

// From its extents, and from its strides unless it is dense.
NORMKIT_NOINLINE inline const Layout* completed(Layout& given, int rank, bool dense) {
  Layout layout = dense_layout(rank, given.extent);
  if (!dense) set_strides(layout, given.stride);
  return &(given = layout);
}

// A visitor of the operands that always have a view.
template <class Derived> struct EachView {
  int count = 0;

  template <class T> NORMKIT_INLINE void operator()(T&, const char*, Pass) {}
  template <class T, Shape Kind>
  NORMKIT_INLINE void operator()(Tensor<T, Kind>& tensor, const char*, Pass) {
    if constexpr (Kind != Shape::stash) static_cast<Derived*>(this)->take(tensor.layout, count++);
  }
};

// Those of one part of a pipeline, if it has at most so many and their ranks are known. It drops
// all or none, as its copies would otherwise lie beside its views.
template <int Most> class DroppedLayouts : public EachView<DroppedLayouts<Most>> {
 public:
  using Copies = Layout[std::size_t{Most}];

  template <class Part> NORMKIT_INLINE explicit DroppedLayouts(Part& part) {
    part.visit(*this);
    Drop drop;
    if (drops_) part.visit(drop);
  }
  template <class Part> NORMKIT_INLINE void restore(Part& part, Copies& copies) const {
    Restore restore{blank, layouts_, copies};
    if (drops_) part.visit(restore);
  }
  NORMKIT_INLINE void take(const Layout* layout, int k) {
    const int rank = layout->rank;
    drops_ = drops_ && k < Most && NORMKIT_IS_KNOWN(rank) && rank <= highest_rank;
    if (k < Most) layouts_[k] = layout;
  }

 private:
  static constexpr int highest_rank = 4;

  struct Drop : EachView<Drop> {
    NORMKIT_INLINE void take(const Layout*& layout, int) { layout = nullptr; }
  };
  struct Restore : EachView<Restore> {
    const Layout* const* layouts;
    Layout* copies;

    NORMKIT_INLINE void take(const Layout*& layout, int k) {
      const Layout& dropped = *layouts[k];
      // With for_axes here, the views would take stack beside their copies.
      NORMKIT_UNROLL
      for (int axis = 0; axis < highest_rank; ++axis) {
        if (axis == dropped.rank) break;
        copies[k].extent[axis] = dropped.extent[axis];
        if (!dropped.dense) copies[k].stride[axis] = dropped.stride[axis];
      }
      layout = completed(copies[k], dropped.rank, dropped.dense);
    }
  };

  const Layout* layouts_[std::size_t{Most}];
  bool drops_ = true;
};

template <> struct DroppedLayouts<0> {
  using Copies = Absent;

  template <class Part> NORMKIT_INLINE explicit DroppedLayouts(Part&) {}
  template <class Part> NORMKIT_INLINE void restore(Part&, Copies&) const {}
};

template <bool IsTemporary, class Part> using DroppedBy =
    DroppedLayouts<IsTemporary ? operands_in<Part> : 0>;
NORMKIT_END_DETAIL
