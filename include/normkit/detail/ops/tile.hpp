// Some lines of every operand, for a kernel to work on, and the visitors that move through them.
#pragma once

#include "normkit/detail/ops/operand.hpp"

NORMKIT_BEGIN_DETAIL
struct Tile {
  Index first_line, lines, lanes;
  Index ahead;  // elements from here to what is worth prefetching
  // Along groups: the lane of the statistics that serves the first line, and the step to the next.
  Index first_stat, stat_step;
  // For a buffered sink: the rows that the lines are part of, and where in them they start.
  GroupRange groups;
  Index first_element, width;
  bool is_survey;
  bool is_kept;  // rows have been measured before

  NORMKIT_INLINE void select(const GroupRange& rows, Index first, Index most) {
    first_line = first;
    lines = lesser(most, rows.count - first);
    groups = {rows[first], rows.stride, lines};
  }
};

NORMKIT_INLINE Tile whole_rows(const GroupRange& groups, Index width, Index ahead) {
  return {0, groups.count, width, ahead, 0, 1, groups, 0, width, false, false};
}

// Moves every operand on by some lines.
struct Advance : SkipsNone {
  using SkipsNone::operator();
  Index lines;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    constexpr bool may_be_partial = is_half<T> && Kind != Shape::like_x;
    const Index bytes = may_be_partial && tensor.partial ? sizeof(float) : sizeof(T);
    if (Kind != Shape::per_group)
      tensor.data = static_cast<char*>(tensor.data) + lines * tensor.pitch * bytes;
  }
};

// A stash is no operand: it starts anew with every batch.
template <class P> NORMKIT_INLINE void next_line(P& p) {
  Advance next{{}, 1};
  p.visit(next);
  if constexpr (decltype(p.source)::stashes) next(p.source.kept, "stash", Pass::write);
}

// Requests the memory of a block that is yet to come.
struct Prefetch : SkipsNone {
  using SkipsNone::operator();
  Index i, lanes;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(const Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    if constexpr (Kind == Shape::like_x) {
      if (!std::is_const_v<T> && tensor.streams) return;
      const std::uintptr_t address = address_of(tensor.data, i * Index{sizeof(T)});
      prefetch(address);
      if (lanes * Index{sizeof(T)} > tuning::cache_line) prefetch(address + tuning::cache_line);
    }
  }
};
NORMKIT_END_DETAIL
