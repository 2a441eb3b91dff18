// Writes a batch of groups through the buffer, a phase at a time. Whichever way they were summed,
// their elements then come in the order of their indices.
#ifndef NORMKIT_STRIDED_BUFFERED
#define NORMKIT_STRIDED_BUFFERED
#include "normkit/detail/strided/along.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> NORMKIT_NOINLINE void write_buffered(Tiles<Real>& tiles) {
  const Kernels<Real>& kernels = tiles.call.kernels;
  const Loop& neighbours = tiles.call.plan.neighbours;
  const Nest& summed = tiles.stage.lanes();
  tiles.stage.follow(tiles.call.plan.in_order);
  constexpr Index capacity = tile_buffer_elements<Real>;
  const Index aside = tiles.stage.bytes_aside();  // what the sums left there is done with
  void* const buffer = tiles.stage.set_aside(capacity * buffered_bytes<Real>);
  const Index width = tiles.job.width, most = lesser(capacity, width);
  const Index pitch = round_up(most, most_lanes), lines = capacity / pitch;
  Window all{tiles.origin, &neighbours, 1, 0, most};
  tiles.stage.fit(all, later(Pass::write, kernels.phases));
  const bool surveys = kernels.surveys && all.lanes < width;
  for (Index line = 0; line < tiles.groups.count;
       line += lines, all.origin.advance(neighbours, lines)) {
    Tile tile = whole_rows(tiles.job.part(line, lines).groups, width, 0);
    all.lines = tile.lines;
    tile.first_line = line, tile.buffer = buffer, tile.capacity = capacity, tile.pitch = pitch;
    for (int turn = surveys ? 0 : 1; turn < 2; ++turn) {
      tile.is_survey = turn == 0;
      for (all.first_lane = 0; all.first_lane < width; all.first_lane += most) {
        all.lanes = lesser(most, width - all.first_lane);
        tile.origin = -line * pitch - all.first_lane;
        for (tile.phase = 0; tile.phase <= kernels.phases; ++tile.phase)
          tiles.stage.write(kernels.write_along, all, tile, tiles.stats);
      }
    }
  }
  tiles.stage.follow(summed);
  tiles.stage.set_aside(aside);
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/buffered.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class P, class Real>
void write_phase(const void* pipeline, const Tile& tile, Stats<Real>& stats) {
  const P& p = *static_cast<const P*>(pipeline);
  if (tile.phase > 0) return drain(p.sink, BackendIn<Real, Mode::any>{}, tile, tile.phase);
  const auto first = p.template until_buffer<Mode::any>(tile);
  write_along<Bare<decltype(first)>>(&first, tile, stats);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
