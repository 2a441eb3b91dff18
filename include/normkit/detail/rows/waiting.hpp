// Where rows wait on the stack between their passes: a source's values in the stash, and the
// results for a sink with phases in the buffer.
#pragma once

#include "normkit/detail/rows/loops.hpp"

NORMKIT_BEGIN_DETAIL
// All of a row, unless its room cuts it. A sink that surveys is then shown all pieces twice.
template <class Real> struct Piece {
  Index first, lanes;  // to write
  bool is_measured, is_survey;
  RowStats<Real> stats;
  std::uintptr_t next_x = 0;  // from where its writing requests a byte for each element, or 0

  // For the job of a whole row, which is measured with its first piece.
  NORMKIT_INLINE void limit(Job<Real>& row, Index longest) {
    lanes = lesser(row.width - first, longest);
    if (is_measured) row.width = lanes;
    row.traffic.prefetches = false;
  }
  // Returns whether the row is done.
  NORMKIT_INLINE bool move_on(Index width, bool surveys) {
    first = first + lanes < width ? first + lanes : 0;
    is_measured = first > 0 || is_survey;
    if (first == 0) is_survey = surveys && !is_survey;
    return !is_measured;
  }
};

// A batch fills half of the stash and the buffer.
//
// Without a buffer, a row that is not narrow is written as the next is summed. That one then slides
// into its place in the stash, a step lower, so that loads and stores overlap for many rows.
template <class P, class Real = typename P::Real> class WaitingRoom {
  static constexpr Index step = sum_lanes<Real>(false, Pass::measure);

 public:
  static constexpr bool has_stash = decltype(P::source)::stashes;
  static constexpr Index capacity = P::widest_row * P::waiting_bytes / Index{sizeof(Real)} +
                                    (P::phases == 0 ? tuning::fewest_sliding_rows * step : 0);
  // A quantizer into blocks computes no piece twice, so its buffer can be short.
  static constexpr bool cuts_early = P::phases == 1 && !P::surveys && !has_stash;
  static constexpr Index longest_piece = lesser(P::widest_row / (has_stash ? 1 : 2),
                                                cuts_early ? tuning::quantized_piece : max_offset);
  static_assert(cuts_early || longest_piece >= tile_buffer_elements<Real>,
                "Rope's pairs must fit the first.");

  bool cuts;   // each row into pieces
  Index rows;  // of a batch

  NORMKIT_INLINE WaitingRoom(Real* memory, Index width, Index count)
      : memory_(memory), width_(width), pitch_(round_up(width, most_lanes)) {
    const Index early = count == 1 ? tuning::widest_quantized_token : tuning::widest_quantized_row;
    cuts = width > lesser(P::widest_row, cuts_early ? early : max_offset) &&
           P::row_widths.can_cut(width);
    constexpr Index bytes = sizeof(typename decltype(P::source.x)::Element);
    slides_ = P::phases == 0 && !cuts && width * bytes >= tuning::narrow_bytes;
    rows = slides_ ? (capacity - pitch_) / step : greater<Index>(P::widest_row / 2 / pitch_, 1);
  }

  NORMKIT_INLINE Operand stash() const {
    return slides_ ? operand_of(memory_ + (rows - 1) * step, -step) : operand_of(memory_, pitch_);
  }
  NORMKIT_INLINE Tile buffer(const GroupRange& groups, const Piece<Real>& piece) const {
    Tile tile = whole_rows(groups, width_, 0);
    tile.buffer = memory_ + (has_stash ? P::widest_row : 0);
    tile.capacity = P::widest_row, tile.pitch = pitch_, tile.origin = -piece.first;
    tile.first_element = piece.first, tile.lanes = piece.lanes, tile.is_survey = piece.is_survey;
    return tile;
  }

 private:
  Real* memory_;
  Index width_, pitch_;
  bool slides_;
};
NORMKIT_END_DETAIL
