// The traversal along groups: those in several runs, such as GroupNorm's on NCHW, scattered
// layouts, and those that are better transposed than taken across.
#ifndef NORMKIT_STRIDED_ALONG
#define NORMKIT_STRIDED_ALONG
#include "normkit/detail/strided/line.hpp"
#include "normkit/detail/strided/stage.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct Along : Tiles<Real> {
  using Base = Tiles<Real>;
  using Base::call, Base::groups, Base::origin, Base::stage, Base::stats;
  static constexpr Index most_groups = tuning::rows_per_flush;

  Along(const PlannedCall<Real>& whole, double* slab) : Base(whole, slab) {
    stage.follow(whole.plan.elements);
  }

  Index groups_in_batch() const {
    const auto fitting =
        greater<Index>(tuning::along_elements / round_up(call.job.width, most_lanes), 1);
    return call.plan.is_interleaved ? most_groups : lesser(fitting, most_groups);
  }
  void run(const Offsets& first, Index count) {
    this->in_batches(*this, first, count, groups_in_batch());
  }

  // Whole chunks are read where they lie. One that crosses the end of a run is pieced together.
  NORMKIT_NOINLINE void sum(Pass pass) {
    const Index width = call.job.width;
    const Index chunk = call.kernels.sum_lanes[static_cast<int>(pass)] * tuning::sum_depth;
    stats.clear_sums();
    Tile tile = whole_rows(groups, width, 0);
    for (Index first = 0; first < width; first += tile.lanes) {
      const Index left = width - first, run = stage.lanes_in_runs(first, pass);
      const Index lanes = run >= left ? left : lesser(left, greater(chunk, run - run % chunk));
      Window window{origin, &call.plan.neighbours, groups.count, first, lanes};
      stage.fit(window, pass);
      tile.lanes = window.lanes;
      for (tile.first_line = 0; tile.first_line < groups.count; tile.first_line += tile.lines) {
        if (tile.first_line > 0) window.origin.advance(*window.line_loop, tile.lines);
        tile.lines = window.lines = lesser(window.lines, groups.count - tile.first_line);
        call.kernels.sum_along[static_cast<int>(pass)](stage.place(window, pass), tile, stats);
      }
    }
  }

  void write() { write(call.kernels.write_along); }
  void write(TileKernel<Real> kernel) {
    const Loop& neighbours = call.plan.neighbours;
    const Index width = call.job.width;
    const Index ahead = call.job.traffic.prefetches ? groups.count * neighbours.stride[0] : 0;
    in_runs(whole_rows(groups, width, ahead), [&](const Window& window, const Tile& tile) {
      stage.write(kernel, window, tile, stats);
    });
  }

  // The runs of a group are the lines of a tile, and so are the next group's where they follow on.
  // Short runs stay together, as one line.
  template <class Visit> void in_runs(Tile tile, const Visit& visit) {
    const Nest& elements = call.plan.elements;
    const Loop& neighbours = call.plan.neighbours;
    if (elements.depth == 1 || elements.innermost().extent < tuning::short_run)
      return visit({origin, &neighbours, groups.count, 0, call.job.width}, tile);
    const int levels = elements.depth - 2;
    const Loop& runs = elements.loop[levels];
    const Index together = levels == 0 && follows_on(neighbours, runs) ? groups.count : 1;
    Window window{{}, &runs, together * runs.extent, 0, elements.innermost().extent};
    tile.lines_per_group = runs.extent;
    Offsets start = origin;
    for (Index group = 0; group < groups.count; group += together) {
      tile.first_line = group * runs.extent;
      for (Index index = 0; index < elements.iterations(levels); ++index) {
        window.origin = elements.at(start, index, levels);
        visit(window, tile);
      }
      start.advance(neighbours, 1);
    }
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/along.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Adds each line to the sums of its group.
template <class Terms, bool Strided, class Real>
void sum_along(const void* pipeline, const Tile& tile, Stats<Real>& stats) {
  using V = Lane<Real>;
  auto input = *static_cast<const typename Terms::Input*>(pipeline);
  for (Index line = 0; line < tile.lines; ++line, move_on(input, 1)) {
    const Index k = tile.first_line + line;
    OneGroup<Real, coefficient::all> group(stats.of[0] + k, stats.capacity);
    Real* const kept[] = {stats.sum(term::products) + k, stats.sum(term::values) + k,
                          stats.error[term::products] + k, stats.error[term::values] + k};
    LineSums<Real> sums{{V::broadcast(*kept[0]), V::broadcast(*kept[1])},
                        {V::broadcast(*kept[2]), V::broadcast(*kept[3])}};
    sum_group<Terms, Strided>(input, group, stats.are_plain, tile.lanes, sums, true);
    *kept[0] = sums.total.products.first_lane(), *kept[1] = sums.total.values.first_lane();
    *kept[2] = sums.error.products.first_lane(), *kept[3] = sums.error.values.first_lane();
  }
}

template <class P, class Real>
NORMKIT_NOINLINE void write_along(const void* pipeline, const Tile& given, Stats<Real>& stats) {
  P p = *static_cast<const P*>(pipeline);
  const Tile tile = given;
  [[maybe_unused]] const bool is_short = stats.are_plain && has_uniform_lines(p);
  const Real* coefficients = stats.of[0] + tile.first_line / tile.lines_per_group;
  Index in_group = tile.first_line % tile.lines_per_group;
  for (Index left = tile.lines; left > 0; ++coefficients, in_group = 0) {
    OneGroup<Real, coefficient::all> group(coefficients, stats.capacity);
    for (; in_group < tile.lines_per_group && left > 0; ++in_group, --left, move_on(p, 1)) {
      if constexpr (is_tuned && P::strided) {
        if (NORMKIT_LIKELY(is_short)) {
          write_line<true, true>(p, group, tile.lanes, tile.ahead);
          continue;
        }
      }
      write_line<true, false>(p, group, tile.lanes, tile.ahead);
    }
  }
}

template <class From, class To> void convert_line(const void* from, Index count, void* to) {
  using B = Block<float>;
  const auto* source = static_cast<const From*>(from);
  auto* target = static_cast<To*>(to);
  Index i = 0;
  for (; is_tuned && i + B::lanes <= count; i += B::lanes) B::load(source + i).store(target + i);
  for (; i < count; i = opaque(i + B::lanes))
    B::load(source + i, lanes_in<float>(count - i)).store(target + i, lanes_in<float>(count - i));
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
