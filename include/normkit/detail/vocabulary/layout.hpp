// The extents and strides of a view, checked once when it is made.
#pragma once

#include <cinttypes>
#include <cstddef>

#include "normkit/error.hpp"

namespace normkit::detail {

inline constexpr int max_rank = 8;

// Holds one list of integers from a caller. It may have been given more than it can hold.
struct Integers {
  std::size_t count;
  Index value[max_rank];
};

struct Layout {
  int rank;
  bool dense;  // row-major without gaps
  Index size;
  Index extent[max_rank];
  Index stride[max_rank];
};

inline namespace NORMKIT_BUILD {

// Leaves room to turn any offset into bytes and to add several of them. In 32 bits it refuses a
// negative number that has passed through a size_t.
inline constexpr int offset_bits = sizeof(std::size_t) > 4 ? 54 : 31;
inline constexpr Index max_offset = Index{1} << offset_bits;

NORMKIT_PUSH_SETTINGS
// Stops at the first axis that fails. With a known rank it is unrolled, so that a view can stay in
// registers. At -O2, g++ does that by itself only for two axes.
template <class Test> NORMKIT_INLINE bool holds_on_axes(int rank, const Test& test) {
  if (!is_clang && NORMKIT_IS_KNOWN(rank)) {
    NORMKIT_UNROLL
    for (int axis = 0; axis < rank; ++axis) {
      if (!test(axis)) return false;
    }
  } else {
    for (int axis = 0; axis < rank; ++axis) {
      if (!test(axis)) return false;
    }
  }
  return true;
}
NORMKIT_POP_SETTINGS

template <class Step> NORMKIT_INLINE void for_axes(int rank, const Step& step) {
  holds_on_axes(rank, [&](int axis) NORMKIT_INLINE_LAMBDA { return step(axis), true; });
}

NORMKIT_INLINE bool equal_extents(const Index* a, const Index* b, int count) {
  return holds_on_axes(
      count, [=](int axis) NORMKIT_INLINE_LAMBDA { return NORMKIT_LIKELY(a[axis] == b[axis]); });
}

NORMKIT_INLINE bool same_shape(const Layout& a, const Layout& b) {
  return NORMKIT_LIKELY(a.rank == b.rank) && equal_extents(a.extent, b.extent, a.rank);
}

// Whether each of the first extents is the second's, or 1.
NORMKIT_INLINE bool repeats_over(const Index* a, const Index* b, int count) {
  return holds_on_axes(
      count, [=](int axis) NORMKIT_INLINE_LAMBDA { return a[axis] == 1 || a[axis] == b[axis]; });
}

NORMKIT_INLINE Index last_extent(const Layout& layout) { return layout.extent[layout.rank - 1]; }

// The indices of a batch's groups.
struct GroupRange {
  Index first, stride, count;

  NORMKIT_INLINE Index operator[](Index k) const { return first + k * stride; }
};

struct Text {
  char chars[24 * max_rank];
};

NORMKIT_COLD inline Text list_text(const Index* values, int count) {
  Text text = {"["};
  std::size_t used = 1;
  for (int i = 0; i < count; ++i)
    used += static_cast<std::size_t>(std::snprintf(text.chars + used, sizeof text.chars - used,
                                                   i == 0 ? "%" PRId64 : ", %" PRId64, values[i]));
  text.chars[used] = ']';
  return text;
}

inline Text shape_text(const Layout& layout) { return list_text(layout.extent, layout.rank); }
inline Text strides_text(const Layout& layout) { return list_text(layout.stride, layout.rank); }

[[noreturn]] NORMKIT_COLD inline void fail_extents(const Index* extents, int rank) {
  Index least = 0;
  for (int axis = 0; axis < rank; ++axis) least = lesser(least, extents[axis]);
  const Text shape = list_text(extents, rank);
  if (least < 0) fail("view", "shape %s has a negative extent", shape.chars);
  fail("view", "shape %s overflows: it has more than 2^%d elements", shape.chars, offset_bits);
}

[[noreturn]] NORMKIT_COLD inline void fail_strides(const Index* extents, int rank) {
  fail("view", "shape %s overflows with its strides: they span more than 2^%d elements",
       list_text(extents, rank).chars, offset_bits);
}

// With a copy of its extents, so that a layout need not be stored for this case alone.
template <auto Fail> [[noreturn]] NORMKIT_INLINE void fail_layout(const Layout& layout) {
  Index extents[max_rank];
  for_axes(layout.rank,
           [&](int axis) NORMKIT_INLINE_LAMBDA { extents[axis] = layout.extent[axis]; });
  Fail(extents, layout.rank);
}

NORMKIT_INLINE Layout dense_layout(int rank, const Index* extents) {
  Layout layout;  // clearing the unused axes would take longer than all the rest
  layout.rank = rank;
  layout.dense = true;
  for_axes(rank, [&](int axis) NORMKIT_INLINE_LAMBDA { layout.extent[axis] = extents[axis]; });
  layout.size = 1;
  Index product = 1;
  for_axes(rank, [&](int from_end) NORMKIT_INLINE_LAMBDA {
    const int axis = rank - 1 - from_end;
    const Index extent = layout.extent[axis];
    layout.stride[axis] = product;
    if (extent < 0 || extent > max_offset ||
        multiply_overflows(product, greater<Index>(extent, 1), product) || product > max_offset)
      fail_layout<fail_extents>(layout);
    layout.size *= extent;
  });
  return layout;
}

NORMKIT_INLINE Layout line_layout(Index count) { return dense_layout(1, &count); }

// For a layout that is dense so far. One that stays so needs no further check.
NORMKIT_INLINE void set_strides(Layout& layout, const Index* strides) {
  for_axes(layout.rank, [&](int axis) NORMKIT_INLINE_LAMBDA {
    if (NORMKIT_UNLIKELY(strides[axis] != layout.stride[axis]) && layout.extent[axis] > 1)
      layout.dense = false;
    layout.stride[axis] = strides[axis];
  });
  if (NORMKIT_LIKELY(layout.dense)) return;
  Index room = max_offset;
  for_axes(layout.rank, [&](int axis) NORMKIT_INLINE_LAMBDA {
    const Index stride = strides[axis];
    Index reach = 0;
    if (layout.extent[axis] > 1 &&
        (stride < -max_offset ||
         multiply_overflows(absolute(stride), layout.extent[axis] - 1, reach) || reach > room))
      fail_layout<fail_strides>(layout);
    room -= reach;
  });
}

// `strides` is null for a dense view.
NORMKIT_INLINE Layout layout_of(const Integers& shape, const Integers* strides) {
  if (shape.count < 1 || shape.count > max_rank)
    fail("view", "the shape has rank %zu, but needs 1 to %d", shape.count, max_rank);
  Layout layout = dense_layout(static_cast<int>(shape.count), shape.value);
  if (strides != nullptr) {
    if (strides->count != shape.count)
      fail("view", "shape %s needs %zu strides, but has %zu", shape_text(layout).chars, shape.count,
           strides->count);
    set_strides(layout, strides->value);
  }
  return layout;
}

NORMKIT_NOINLINE inline Layout layout_of_any_rank(const Integers& shape, const Integers* strides) {
  return layout_of(shape, strides);
}

// With a rank that the compiler knows, a view's checks and those of its call fold to a few
// compares. clang would learn it too late if a call stood beside them.
struct GivenLayout {
  const Integers& shape;
  const Integers* strides;

  NORMKIT_INLINE Layout operator()() const {
    return is_clang || NORMKIT_IS_KNOWN(shape.count) ? layout_of(shape, strides)
                                                     : layout_of_any_rank(shape, strides);
  }
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
