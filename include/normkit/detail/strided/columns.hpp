// Writes a strip in columns: down a few lines, and then on to their next block. Each column loads
// its coefficients and parameters once.
#ifndef NORMKIT_STRIDED_COLUMNS
#define NORMKIT_STRIDED_COLUMNS
#include "normkit/detail/strided/across.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/columns.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
struct Column {
  Index lines;
  Index ahead;           // from its first block to what that requests
  Index down, sideways;  // what the next line and the next column add to that
  bool is_far;
};

template <class Groups> struct ColumnOf : Column { const Groups& groups; };

template <class P, class Groups, class A, class... Blocks>
NORMKIT_HOT void write_column(const P& p, const ColumnOf<Groups>& column, A at,
                              Blocks&... parameters) {
  P line = p;
  Index left = column.lines, requested = opaque(at.i + column.ahead);
  do {
    request_line<A::B::lanes>(line, requested, column.is_far);
    write_block(line, column.groups, at, parameters...);
    if constexpr (P::has_any_floats) return;
    move_on<false>(line, 1), requested += column.down;
  } while (--left > 0);
}
template <class P, class Groups, class A, class B>
NORMKIT_HOT void write_block(const P& p, const ColumnOf<Groups>& column, A at, const B& weight,
                             const B& bias) {
  write_column(p, column, at, weight, bias);
}
template <class P, class Groups, class A, class B>
NORMKIT_HOT void write_block(const P& p, const ColumnOf<Groups>& column, A at, const B& weight,
                             B& dweight, B& dbias) {
  write_column(p, column, at, weight, dweight, dbias);
}

// A strip's weights and biases wait in its spare rows.
template <bool Split, class P, class Real>
NORMKIT_HOT void load_parameters(const P& p, Index width, const StripRows<Real>& rows) {
  for (Index i = 0; i < width; i += Block<Real>::lanes) {
    Parameters<Real> block;
    block.load(p, At<Real, Mode::any, Split, int>{i, lanes_in<Real>(width - i)});
    block.weight.store(rows[rows.spare] + i);
    if constexpr (!P::backward) block.bias.store(rows[rows.spare + 1] + i);
  }
}

// Those of the first coefficients, once for all the tiles that have them.
template <class Real> void split_blocks(StripRows<Real>& rows, int count, Index width) {
  for (int which = 0; !rows.are_split && which < count; ++which) {
    for (Real *at = rows[which], *const end = at + width; at < end; at += Block<Real>::lanes)
      Block<Real>::load(at).split().store(at);
  }
  rows.are_split = true;
}

// The columns from `at` to `end`. Stage::stores_for has seen to their alignment.
template <bool Plain, class P, class Real, bool Split, class Count>
NORMKIT_HOT void write_side_by_side(const P& p, Column& column, const StripRows<Real>& rows,
                                    At<Real, Mode::any, Split, Count> at, Index end) {
  using B = Block<Real>;
  at.streaming = has_steps<P> ? Streaming::widest : Streaming::pieces;
  for (; at.i < end; at.i += B::lanes, column.ahead += column.sideways) {
    BlockOfGroups<Real, false> block(rows, at.i);
    PlainIf<Plain, decltype(block)> groups{block};
    Parameters<Real> parameters{B::load(rows[rows.spare] + at.i),
                                B::load(rows[rows.spare + 1] + at.i)};
    write(p, ColumnOf<Bare<decltype(groups)>>{column, groups},
          WithParameters<decltype(at)>{at, parameters});
  }
}

// The whole blocks of plain lines, one line after another.
template <class InWhole, class P, class Real>
NORMKIT_HOT void stream_lines(P p, const Column& all, const StripRows<Real>& rows,
                              const Tile& tile) {
  const Index sooner = tile.requests_in_order ? tile.lanes - p.source.x.pitch : 0;
  Column line{1, all.ahead + tile.farther, 0, 0, all.is_far};
  for (Index left = all.lines; left > 0; --left, move_on<false>(p, 1), line.ahead += sooner)
    write_side_by_side<true>(p, line, rows, InWhole{0, {}}, tile.lanes & -Block<Real>::lanes);
}

template <class P> NORMKIT_HOT bool streams(const P& p) {
  if constexpr (!is_none<Bare<decltype(p.main_output())>>) return p.main_output().streams();
  return false;
}

template <class P, class Real>
void write_columns(const void* pipeline, const Tile& given, Stats<Real>& stats) {
  constexpr Index lanes = Block<Real>::lanes;
  constexpr bool split = may_split<P> && !P::sums_parameters;
  using InWhole = At<Real, Mode::any, split>;
  const Tile tile = given;
  P top = *static_cast<const P*>(pipeline);
  const Index pitch = top.source.x.pitch, end = tile.lanes & -lanes;
  const bool are_plain = P::strided && stats.are_plain, are_fixed = has_fixed_parameters(top);
  constexpr int of_plain = P::backward ? coefficient::ordinary : coefficient::minus_pivot;
  if constexpr (split)
    split_blocks(stats.strip, are_plain && end == tile.lanes ? of_plain : coefficient::all,
                 tile.lanes);
  const StripRows<Real> rows = stats.strip;
  // Tensors of run-time types take longer to move on than coefficients to load.
  Index depth = are_fixed && !P::has_any_floats ? tuning::column_lines : 1;
  if (streams(top)) depth = are_plain && are_fixed && end == tile.lanes ? tile.lines : 1;
  for (Index first = 0; first < tile.lines; first += depth, move_on(top, depth)) {
    if (NORMKIT_UNLIKELY(first == 0 || !are_fixed)) load_parameters<split>(top, tile.lanes, rows);
    Column column{lesser(tile.lines - first, depth), tile.ahead, 0, 0, tile.is_far};
    if (tile.requests_in_order) {
      column.ahead += first * (tile.lanes - pitch);
      column.down = lanes - pitch, column.sideways = (column.lines - 1) * lanes;
    }
    if (!are_plain) {
      write_side_by_side<false>(top, column, rows, InWhole{0, {}}, end);
    } else if constexpr (P::strided) {
      if (streams(top)) {
        stream_lines<InWhole>(top, column, rows, tile);
      } else {
        write_side_by_side<true>(top, column, rows, InWhole{0, {}}, end);
      }
    }
    const At<Real, Mode::any, split, int> rest{end, static_cast<int>(tile.lanes - end)};
    write_side_by_side<false>(top, column, rows, rest, tile.lanes);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
