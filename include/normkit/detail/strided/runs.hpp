// The backward of a GroupNorm whose channels are contiguous runs. The sums of dy * n and dy over a
// run are its terms of dweight and dbias. Times its weight, they are also its share of the group's
// sums, so neither pass needs a copy of a parameter.
#ifndef NORMKIT_STRIDED_RUNS
#define NORMKIT_STRIDED_RUNS
#include "normkit/detail/rows/backward.hpp"
#include "normkit/detail/strided/along.hpp"
#include "normkit/detail/strided/group_totals.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct ByRuns : Along<Real> {
  using Base = Along<Real>;
  using Base::call, Base::groups, Base::stage, Base::stats;
  static constexpr Index most_groups = Base::most_groups, most_lines = Stats<Real>::capacity;

  struct Room {
    Stats<Real> runs;
    GroupTotals<most_groups> totals;
    Real gains[most_groups];
  };

  Room& room = *static_cast<Room*>(stage.set_aside(sizeof(Room)));
  double* const slab;
  bool has_added = false;  // this batch's terms of the parameters' gradients

  ByRuns(const PlannedCall<Real>& whole, double* totals) : Base(whole, totals), slab(totals) {
    stage.leave_out_summed();
  }

  void run(const Offsets& first, Index count) {
    this->in_batches(*this, first, count, this->groups_in_batch());
  }

  // A gain could lose the terms of a channel that is far smaller than the others, so those come
  // from a pass without any.
  NORMKIT_NOINLINE void sum(Pass pass) {
    if (pass == Pass::measure) return Base::sum(pass);
    Real* const gains = stats.of[coefficient::gain];
    bool is_due = has_added;
    if (!has_added) {
      for (Index k = 0; k < groups.count; ++k)
        is_due |= (room.gains[k] = gains[k]) != 1, gains[k] = 1;
      sum_gradients();
      for (Index k = 0; k < groups.count; ++k) gains[k] = room.gains[k];
      has_added = true;
    }
    if (is_due) sum_gradients();
  }

  void write() { has_added = false, Base::write(); }

  NORMKIT_NOINLINE void sum_gradients() {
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
        add_to_groups(tile);
        if (!has_added) add_to_parameters(window);
      }
      window.origin.advance(*all.line_loop, tile.lines);
    }
  }

  void add_to_groups(const Tile& tile) {
    room.totals.add(tile.first_line, tile.lines, tile.lines_per_group, [&](Index line, int which) {
      return pinned(as_double(room.runs.of[coefficient::gain][line]) *
                    as_double(room.runs.sum(which)[line]));
    });
  }

  void add_to_parameters(const Window& window) const {
    for (int k = 0; k < call.operands.count; ++k) {
      const OperandInfo& gradient = call.operands.of[k];
      if (!gradient.summed) continue;
      const int which = gradient.is_named("dbias") ? term::values : term::products;
      double* total = slab + gradient.totals + window.origin.of[k];
      for (Index line = 0; line < window.lines; ++line, total += window.line_loop->stride[k])
        *total = pinned(*total + as_double(room.runs.sum(which)[line]));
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
  // A weight of a run-time type is optional, which spares its pipeline a kernel.
  using Unweighted =
      std::conditional_t<is_any<typename decltype(in.dy)::Element>, Inputs,
                         BackwardInputs<decltype(in.source.x), decltype(in.dy), Absent>>;
  const Unweighted tensors{in.source, in.dy, {}};
  sum_along<SumGradients<Real, true, Unweighted>, Strided>(&tensors, tile, stats, sums, first);
  for (Index line = 0, lines = tile.lines; line < lines; ++line, move_on(in, 1)) {
    sums.of[coefficient::gain][first + line] =
        weight_at(in.weight, At<Real, Mode::any, false>{0, {}}).low.first_lane();
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
