// A plain tile along groups is a batch of rows. The row kernel's own passes write it in its own
// types and with the widest backend, which the tile kernels of most pipelines lack.
#ifndef NORMKIT_STRIDED_AS_ROWS
#define NORMKIT_STRIDED_AS_ROWS
#include "normkit/detail/rows/backward_passes.hpp"
#include "normkit/detail/strided/operands.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real>
void write_backward_as_rows(const void* pipeline, const Tile& tile, Stats<Real>& stats) {
  const auto& passes = *static_cast<const RowPasses<Real>*>(tile.row_passes);
  RowBatch<Real> rows;
  rows.pipeline = pipeline, rows.of = stats.of[0] + tile.first_line, rows.first = 0;
  rows.width = tile.lanes, rows.head = 0, rows.end = tile.lanes & -passes.lanes;
  rows.ahead = tile.ahead, rows.pairs_request = true;
  write_partial_blocks(rows, passes, tile.lines);
  write_whole_rows(rows, passes, 0, tile.lines, true, 0);
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/as_rows.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class P, class Real = typename P::Real> inline constexpr NarrowPass<Real> narrow_writer =
    &write_narrow_rows<P, Real>;

template <class Real>
void write_forward_as_rows(const void* pipeline, const Tile& tile, Stats<Real>& stats) {
  NarrowBatch<Real> batch;
  batch.pipeline = pipeline, batch.width = tile.lanes, batch.ahead = tile.ahead, batch.step = 1;
  for (Index first = 0; first < tile.lines; first += reduced_together) {
    const auto bytes = static_cast<std::size_t>(batch.take(first, tile.lines)) * sizeof(Real);
    for (int which = 0; which < batch.coefficients; ++which)
      std::memcpy(batch.of[which], stats.of[which] + tile.first_line + first, bytes);
    (*static_cast<const NarrowPass<Real>*>(tile.row_passes))(batch);
  }
}

template <class P, class Real> constexpr void add_row_passes(Kernels<Real>& kernels) {
  if constexpr (P::backward) {
    kernels.write_as_rows = &write_backward_as_rows<Real>, kernels.row_passes = &passes_of<P>;
  } else if constexpr (!P::strided && kind_of_rows<P>().is_plain) {
    kernels.write_as_rows = &write_forward_as_rows<Real>;
    kernels.row_passes = static_cast<const void*>(&narrow_writer<P>);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
