// Some lines of every operand, for a kernel to work on, and the visitors that move through them.
#pragma once

#include "normkit/detail/ops/operand.hpp"

NORMKIT_BEGIN_DETAIL
struct Tile {
  Index lines, lanes;
  Index ahead;  // elements from here to what is worth prefetching
  // Along groups: the lines before this tile in its batch, and how many make a group.
  Index first_line, lines_per_group;
  // For a buffered sink: the rows that the lines are part of, and where in them they start.
  GroupRange groups;
  Index first_element, width;
  bool is_survey;
};

NORMKIT_INLINE Tile whole_rows(const GroupRange& groups, Index width, Index ahead) {
  return {groups.count, width, ahead, 0, 1, groups, 0, width, false};
}

// Moves every operand on by some lines and elements.
struct Advance : SkipsNone {
  using SkipsNone::operator();
  Index lines, elements;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    constexpr bool is_gain = Kind == Shape::scalar && std::is_const_v<T>;
    constexpr bool may_be_partial = is_half<T> && Kind != Shape::like_x;
    const Index bytes = may_be_partial && tensor.partial ? sizeof(float) : sizeof(T);
    if (Kind == Shape::per_group || !tensor.is_present()) return;
    tensor.data = opaque(static_cast<char*>(tensor.data) +
                         (lines * tensor.pitch + (is_gain ? 0 : elements)) * bytes);
  }
};

// For a pipeline or the input of its sums. A source's `visit` leaves out what it keeps, and so does
// a pipeline's where that is a stash.
template <class T, class = void> inline constexpr bool keeps = false;
template <class T> inline constexpr bool keeps<T, std::void_t<decltype(T::kept)>> = true;

template <class T> NORMKIT_INLINE void move_on(T& p, Index lines, Index elements = 0) {
  Advance next{{}, lines, elements};
  p.visit(next);
  if constexpr (keeps<T>) {
    next(p.kept, "sum", Pass::write);
  } else if constexpr (decltype(p.source)::stashes) {
    next(p.source.kept, "stash", Pass::write);
  }
}

// The same for the operands of x's shape alone.
struct AdvanceTensors : Advance {
  template <class T> NORMKIT_INLINE void operator()(T& tensor, const char* name, Pass pass) const {
    if constexpr (!is_none<T>) {
      if constexpr (T::shape == Shape::like_x) Advance::operator()(tensor, name, pass);
    }
  }
};

template <class P> NORMKIT_INLINE void move_tensors_on(P& p, Index lines, Index elements = 0) {
  AdvanceTensors next{{{}, lines, elements}};
  p.visit(next);
}

// Finds whether all lines have the same parameters.
struct FixedParameters : SkipsNone {
  using SkipsNone::operator();
  bool holds;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(const Tensor<T, Kind, Optional>& tensor, const char*, Pass) {
    holds = holds && (Kind == Shape::like_x || tensor.pitch == 0);
  }
};

// Stops the streaming of outputs whose element i is not aligned, in this line and with `all` in
// all.
struct RequireAlignment : SkipsNone {
  using SkipsNone::operator();
  Index i;
  std::size_t bytes;
  bool all;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    tensor.streams = tensor.streams && address_of(tensor.data, i * Index{sizeof(T)}) % bytes == 0 &&
                     (!all || address_of(nullptr, tensor.pitch * Index{sizeof(T)}) % bytes == 0);
  }
};

template <class P>
NORMKIT_INLINE void require_alignment(P& p, Index i, std::size_t bytes, bool all = false) {
  RequireAlignment visitor{{}, i, bytes, all};
  p.visit(visitor);
}

// Requests the memory of a block that is yet to come.
struct Prefetch : SkipsNone {
  using SkipsNone::operator();
  Index i;
  std::size_t lanes;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(const Tensor<T, Kind, Optional>& tensor, const char*, Pass) const {
    if constexpr (Kind == Shape::like_x) {
      if (!std::is_const_v<T> && tensor.streams) return;
      const std::uintptr_t address = address_of(tensor.data, i * Index{sizeof(T)});
      NORMKIT_UNROLL
      for (std::size_t k = 0; k < lanes * sizeof(T); k += tuning::cache_line) prefetch(address + k);
    }
  }
};

template <class P> NORMKIT_INLINE void request(P& p, Index i, Index lanes) {
  Prefetch visitor{{}, i, static_cast<std::size_t>(lanes)};
  p.visit(visitor);
}
NORMKIT_END_DETAIL
