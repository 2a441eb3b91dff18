// Some lines of every operand, for a kernel to work on, and the visitors that move through them.
#pragma once

#include "normkit/detail/ops/operand.hpp"

NORMKIT_BEGIN_DETAIL
struct Tile {
  Index lines, lanes;
  Index ahead;  // elements from here to what is worth prefetching
  // Along groups: the lines before this tile in its batch, and how many make a group.
  Index first_line, lines_per_group;
  // For a sink with phases: the groups that the lines are part of, and where in them they start.
  GroupRange groups;
  Index first_element, width;
  void* buffer = nullptr;
  Index capacity = 0;
  Index pitch = 0, origin = 0;       // in the buffer, where element 0 of line 0 would lie
  std::uintptr_t next_x = 0;         // what a quantizer is to request, or 0
  Index x_bytes = 0;                 // for each element
  const void* row_passes = nullptr;  // see strided/as_rows.hpp
  Index farther = 0;                 // than `ahead`, for columns that stream
  int phase = 0;
  bool is_survey = false;
  bool is_far = false;             // see request_line
  bool requests_in_order = false;  // of memory, from `ahead` on, and not beside each block
};

NORMKIT_HOT Tile whole_rows(const GroupRange& groups, Index width, Index ahead) {
  return {groups.count, width, ahead, 0, 1, groups, 0, width};
}

// Moves every operand on by some lines and elements, or all but the parameters.
template <bool All> struct Advance : SkipsNone {
  using SkipsNone::operator();
  Index lines, elements;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_HOT void operator()(Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    if constexpr (Kind < Shape::parameter || (All && Kind != Shape::per_group)) {
      const bool is_gain = Kind == Shape::scalar || (is_any<T> && tensor.repeats);
      const bool has_no_lanes = Kind == Shape::table || (is_gain && std::is_const_v<T>);
      const Index bytes = tensor.element_bytes();
      const Index step = lines * tensor.pitch + (has_no_lanes ? 0 : elements);
      // As an integer, an absent operand may move too, which spares a test.
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      tensor.data = opaque(reinterpret_cast<void*>(address_of(tensor.data, step * bytes)));
    }
  }
};

// For a pipeline or the input of its sums.
template <bool All = true, class T> NORMKIT_HOT void move_on(T& p, Index lines, Index lanes = 0) {
  Advance<All> next{{}, lines, lanes};
  p.visit(next);
}

struct Lengthen : SkipsNone {
  using SkipsNone::operator();
  Index factor;

  NORMKIT_HOT void operator()(Operand& operand, const char*, Pass) const {
    operand.pitch *= factor;
  }
};

// Leaves only every so many lines.
template <class P> NORMKIT_HOT void skip_lines(P& p, Index step) {
  Lengthen visitor{{}, step};
  p.visit(visitor);
}

struct FixedParameters : SkipsNone {
  using SkipsNone::operator();
  bool holds;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_HOT void operator()(const Tensor<T, Kind, Optional>& tensor, const char*, Pass) {
    if constexpr (Kind >= Shape::parameter) holds = holds && tensor.pitch == 0;
  }
};

// Whether all lines have the same ones.
template <class P> NORMKIT_HOT bool has_fixed_parameters(P p) {
  FixedParameters visitor{{}, true};
  p.visit(visitor);
  return visitor.holds;
}

NORMKIT_INLINE Index bytes_before_line(const void* data) {
  return static_cast<Index>((0 - address_of(data)) % tuning::cache_line);
}

// Whether streaming leaves no cache line unfinished: an output's lines fill them, or each goes on
// where the pieces of the last have stopped. The loop that writes them streams whole steps.
NORMKIT_NOINLINE inline bool has_no_seams(const Operand& output, Index width, Index bytes,
                                          Index step = most_lanes) {
  const auto steps = static_cast<std::uintptr_t>((output.pitch | width) * bytes);
  return (address_of(output.data) | steps) % tuning::cache_line == 0 ||
         (bytes >= 4 && output.pitch == width && (width & (step - 1)) == 0 &&
          address_of(output.data) % tuning::streamed_piece_bytes == 0);
}

NORMKIT_INLINE bool is_worth_aligning(const Operand& output, Index width) {
  return width >= tuning::aligned_store_width && !output.is_seamless();
}

// Requests the memory of a block that is yet to come.
template <Index Lanes, bool Near> struct Prefetch : SkipsNone {
  using SkipsNone::operator();
  Index i;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_HOT void operator()(const Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    if constexpr (may_be_like_x(Kind)) {
      if (!std::is_const_v<T> && tensor.streams()) return;
      // Beyond one that all lines share lies only what would crowd L1. The C interface's compact
      // loops, whose operands are optional, would lose a third to this test.
      if (Kind == Shape::broadcast && !Optional && tensor.pitch == 0) return;
      constexpr std::size_t bytes = Lanes * sizeof(T);
      auto start = address_of(tensor.data, i * tensor.element_bytes());
      if (bytes > tuning::cache_line) start = opaque(start);  // or each line gets a register
      NORMKIT_UNROLL
      for (std::size_t k = 0; k < bytes; k += tuning::cache_line) prefetch<Near>(start + k);
    }
  }
};

struct PrefetchParameters : SkipsNone {
  using SkipsNone::operator();
  Index byte;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_HOT void operator()(const Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    if (Kind == Shape::parameter && tensor.is_present())
      prefetch<true>(address_of(tensor.data, byte));
  }
};

// Where one line of a streaming output ends and the next begins, partial blocks take ordinary
// stores. Unless their memory is requested, each waits for it.
struct PrefetchSeams : SkipsNone {
  using SkipsNone::operator();
  Index first, end;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_HOT void operator()(const Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    if constexpr (Kind == Shape::like_x && !std::is_const_v<T>) {
      if (NORMKIT_LIKELY(!tensor.streams())) return;
      const Index bytes = tensor.element_bytes();
      const auto line = address_of(tensor.data, tuning::rows_ahead * tensor.pitch * bytes);
      prefetch<true>(line + static_cast<std::uintptr_t>(first * bytes));
      prefetch<true>(line + static_cast<std::uintptr_t>(end * bytes - 1));
    }
  }
};

// For the partial block at i, in a later line.
template <class P> NORMKIT_HOT void request_seam(P& p, Index i, int count) {
  PrefetchSeams seams{{}, i, i + count};
  p.visit(seams);
}

// From an element to the one that is some rows and at least `distance` elements later. Between rows
// with gaps it goes by whole rows, so that no request falls into a gap.
NORMKIT_NOINLINE inline Index offset_ahead(Index rows, Index distance, Index width, Index pitch) {
  return rows * pitch +
         (NORMKIT_LIKELY(pitch == width) ? distance : divide_up(distance, width) * pitch);
}

template <Index Lanes, bool Near = false, class P> NORMKIT_HOT void request(P& p, Index i) {
  Prefetch<Lanes, Near> visitor{{}, i};
  p.visit(visitor);
}
NORMKIT_END_DETAIL
