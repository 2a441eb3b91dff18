// The backward of a GroupNorm whose channels are contiguous runs, each a line of a tile. Neither
// pass needs a copy of a parameter.
#ifndef NORMKIT_STRIDED_RUNS
#define NORMKIT_STRIDED_RUNS
#include "normkit/detail/strided/along.hpp"
#include "normkit/detail/strided/channel_sums.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct ByRuns : Along<Real> {
  using Base = Along<Real>;
  using Base::call, Base::groups, Base::stage, Base::stats;
  static constexpr Index most_lines = Stats<Real>::capacity;

  struct Room {
    Stats<Real> runs;
    ChannelSums<Real> totals;
  };

  Room& room = *static_cast<Room*>(stage.set_aside(sizeof(Room)));
  double* const slab;

  ByRuns(const PlannedCall<Real>& whole, double* totals) : Base(whole, totals), slab(totals) {
    stage.leave_out_summed();
    room.totals.has_added = false;
  }

  void run(const Offsets& first, Index count) {
    this->in_batches(*this, first, count, this->groups_in_batch());
  }

  void sum(Pass pass) { pass == Pass::measure ? Base::sum(pass) : room.totals.sum(*this, pass); }

  void write() { room.totals.has_added = false, Base::write(); }

  NORMKIT_NOINLINE void sum_by_channels(Pass) {
    room.totals.clear(groups.count);
    this->in_runs(whole_rows(groups, 0, 0), [](Base& self, const Window& all, const Tile& tile) {
      static_cast<ByRuns&>(self).sum_runs(all, tile);
    });
    room.totals.round_into(stats, groups.count);
  }

  void sum_runs(const Window& all, Tile tile) {
    constexpr Pass pass = Pass::sum_gradients;
    Window window = all;
    window.lines = lesser(all.lines, most_lines);
    stage.fit(window, pass);
    const Index most = window.lanes;
    // Pieces must be added in one order, wherever their group lies in its batch.
    if (most < all.lanes) window.lines = 1;
    for (Index left = all.lines; left > 0; left -= tile.lines, tile.first_line += tile.lines) {
      tile.lines = window.lines = lesser(window.lines, left);
      for (window.first_lane = 0; window.first_lane < all.lanes; window.first_lane += most) {
        tile.lanes = window.lanes = lesser(most, all.lanes - window.first_lane);
        room.runs.clear_sums();
        call.kernels.sum_runs(stage.place(window, pass), tile, stats, room.runs, 0);
        const StripRows<Real> sums{room.runs.sum(term::products), most_lines, false};
        call.kernels.add_channels(room.totals, {tile.first_line, tile.lines}, tile.lines_per_group,
                                  sums, room.runs.of[coefficient::gain]);
        room.totals.add_to_parameters(call, slab, window.origin, *all.line_loop, {0, tile.lines},
                                      sums);
      }
      window.origin.advance(*all.line_loop, tile.lines);
    }
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/runs.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Sums each line without its weight, and leaves that in the place of the line's gain.
template <class Inputs, bool Strided, class Real>
void sum_runs(const void* pipeline, const Tile& tile, const Stats<Real>& stats, Stats<Real>& sums,
              Index first) {
  Inputs in = *static_cast<const Inputs*>(pipeline);
  const Unweighted<Inputs> tensors{in.source, in.dy, {}};
  sum_along<SumGradients<Real, true, Unweighted<Inputs>>, Strided>(&tensors, tile, stats, sums,
                                                                   first);
  for (Index line = 0, lines = tile.lines; line < lines; ++line, move_on(in, 1)) {
    sums.of[coefficient::gain][first + line] =
        weight_at(in.weight, At<Real, Mode::any, false>{0, {}}).low.first_lane();
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
