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

  const Index joined = runs_in_line();
  bool has_rows;  // see strided/as_rows.hpp

  NORMKIT_NOINLINE Along(const PlannedCall<Real>& whole, double* slab) : Base(whole, slab) {
    stage.follow(whole.plan.elements);
    has_rows = whole.kernels.write_as_rows != nullptr && joined == 0 &&
               !whole.job.traffic.streams && stage.has_rows(whole.plan.neighbours);
  }

  Index groups_in_batch() const {
    const auto fitting =
        greater<Index>(tuning::along_elements / round_up(call.job.width, most_lanes), 1);
    if (call.plan.is_interleaved) return most_groups;
    return lesser<Index>(fitting, call.job.backward ? most_groups : stats.capacity);
  }
  NORMKIT_NOINLINE void run(const Offsets& first, Index count) {
    this->in_batches(*this, first, count, groups_in_batch());
  }

  // Whole chunks are read where they lie. One that crosses the end of a run is pieced together.
  NORMKIT_NOINLINE void sum(Pass pass) {
    const Index width = call.job.width;
    const Index chunk = call.kernels.chunk[static_cast<int>(pass)];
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
        call.kernels.sum_along[static_cast<int>(pass)](stage.place(window, pass), tile, stats,
                                                       stats, tile.first_line);
      }
    }
  }

  void write() {
    const Loop& neighbours = call.plan.neighbours;
    const Index width = call.job.width;
    const Index ahead = call.job.traffic.prefetches ? groups.count * neighbours.stride[0] : 0;
    if (has_rows && stats.are_plain) stage.present_rows(true);
    in_runs(whole_rows(groups, width, ahead),
            [](Along& self, const Window& window, const Tile& tile) {
              self.stage.write(self.writer(), window, tile, self.stats);
            });
    if (stage.presents_rows()) stage.present_rows(false);
  }
  TileKernel<Real> writer() const {
    const Kernels<Real>& kernels = call.kernels;
    if (stage.presents_rows()) return kernels.write_as_rows;
    return call.plan.traversal == Traversal::runs ? kernels.write_runs : kernels.write_along;
  }

  // How many of a group's runs make a line. With 0 they are too short, and all stay together.
  Index runs_in_line() const {
    const Nest& elements = call.plan.elements;
    if (elements.depth == 1) return 0;
    const Loop &runs = elements.loop[0], &run = elements.innermost();
    bool joins = elements.depth == 2;
    for (int k = 0; k < runs.operands; ++k)
      joins &= runs.stride[k] == 0 || runs.stride[k] == run.stride[k] * run.extent;
    constexpr Index chunk = chunk_of<Real>(true, Pass::write);
    const Index most = lesser(chunk / run.extent, runs.extent / tuning::fewest_joined_lines);
    const Index count = joins ? power_of_two_up_to(most) : 1;
    return run.extent >= tuning::short_run || 2 * count * run.extent > chunk ? count : 0;
  }

  // The runs of a group make the lines of a tile, and so do the next group's where they follow on.
  NORMKIT_NOINLINE void in_runs(Tile tile, void (*visit)(Along&, const Window&, const Tile&)) {
    const Nest& elements = call.plan.elements;
    const Loop& neighbours = call.plan.neighbours;
    if (joined == 0)
      return visit(*this, {origin, &neighbours, groups.count, 0, call.job.width}, tile);
    const int levels = elements.depth - 2;
    const Index run = elements.innermost().extent;
    Loop lines = elements.loop[levels];
    const Index rest = lines.extent % joined;
    lines.lengthen(joined), lines.extent /= joined;
    const bool are_even = levels == 0 && rest == 0 && follows_on(neighbours, lines);
    const Index together = are_even ? groups.count : 1;
    tile.lines_per_group = lines.extent;
    Offsets start = origin;
    for (Index group = 0; group < groups.count; group += together) {
      Window window{start, &lines, together * lines.extent, 0, joined * run};
      tile.first_line = group * lines.extent;
      for (Index index = 0; index < elements.iterations(levels); ++index) {
        elements.advance(window.origin = start, index, levels);
        visit(*this, window, tile);
      }
      if (rest > 0) {
        window.origin.advance(lines, lines.extent), window.lines = 1, window.lanes = rest * run;
        visit(*this, window, tile);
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
// Follows a tile's lines with the coefficients of their groups.
template <class Real> struct GroupsOfLines {
  const Real* coefficients;
  Index lines_per_group, in_group;

  NORMKIT_HOT GroupsOfLines(const Tile& tile, const Stats<Real>& stats)
      : coefficients(stats.of[0] + tile.first_line / tile.lines_per_group),
        lines_per_group(tile.lines_per_group),
        in_group(tile.first_line % tile.lines_per_group) {}
  NORMKIT_HOT void next() {
    if (++in_group == lines_per_group) in_group = 0, ++coefficients;
  }
};

// Carries one term of the waiting chunks of `count` lines to their sums, from the k-th on.
template <class Real> NORMKIT_NOINLINE void carry_lines(const Reducer<Reduction::sum, Real>& chunks,
                                                        int count, Stats<Real>& sums, int which,
                                                        Index k) {
  using V = Vector<Real>;
  for (int first = 0; first < count; first += V::lanes, k += V::lanes) {
    V total = V::load(sums.sum(which) + k), error = V::load(sums.error[which] + k);
    carry(chunks.results(first), total, error);
    if (count - first >= V::lanes) {
      total.store(sums.sum(which) + k), error.store(sums.error[which] + k);
    } else {
      Block<Real>{total, total}.store(sums.sum(which), count - first, k);
      Block<Real>{error, error}.store(sums.error[which], count - first, k);
    }
  }
}

// For plain lines of one chunk, which share their reductions.
template <class Terms, class Count = int, class Real>
NORMKIT_NOINLINE void sum_short_lines(const typename Terms::Input& given, const Tile& tile,
                                      const Stats<Real>& stats, Stats<Real>& sums, Index first) {
  if constexpr (has_twin_for_few<typename Terms::Input, Count>) {
    if (ends_in_few<Real>(tile.lanes))
      return sum_short_lines<Terms, Few>(given, tile, stats, sums, first);
  }
  auto input = given;
  constexpr int terms = Terms::centred ? 2 : 1;
  Reducer<Reduction::sum, Real> chunks[term::all];
  for (int which = 0; tile.lines < reduced_together && which < terms; ++which)
    chunks[which].clear();
  GroupsOfLines<Real> groups(tile, stats);
  const Index width = tile.lanes;
  for (Index line = 0; line < tile.lines; line += reduced_together) {
    const auto count = lesser<Index>(tile.lines - line, reduced_together);
    for (Index k = 0; k < count; ++k, move_on(input, 1), groups.next()) {
      OneGroup<Real> group(groups.coefficients, stats.capacity);
      ChunkSum<Terms, Mode::any>().template add_narrow<Count>(
          input, AsPlain<decltype(group)>{group}, width, chunks, k);
    }
    for (int which = 0; which < terms; ++which)
      carry_lines(chunks[which], static_cast<int>(count), sums, which, first + line);
  }
}

// Adds each line to its own sums, from the `first` on.
template <class Terms, bool Strided, class Real>
void sum_along(const void* pipeline, const Tile& tile, const Stats<Real>& stats, Stats<Real>& sums,
               Index first) {
  using V = Lane<Real>;
  const auto& given = *static_cast<const typename Terms::Input*>(pipeline);
  if constexpr (Strided) {
    if (stats.are_plain && tile.lanes <= ChunkSum<Terms, Mode::any>::chunk &&
        tile.lines >= tuning::fewest_narrow_rows)
      return sum_short_lines<Terms>(given, tile, stats, sums, first);
  }
  auto input = given;
  GroupsOfLines<Real> groups(tile, stats);
  for (Index k = first; k < first + tile.lines; ++k, move_on(input, 1), groups.next()) {
    OneGroup<Real, coefficient::all> group(groups.coefficients, stats.capacity);
    Real* const kept[] = {sums.sum(term::products) + k, sums.sum(term::values) + k,
                          sums.error[term::products] + k, sums.error[term::values] + k};
    LineSums<Real> line{{V::broadcast(*kept[0]), V::broadcast(*kept[1])},
                        {V::broadcast(*kept[2]), V::broadcast(*kept[3])}};
    sum_group<Terms, Strided>(input, group, stats.are_plain, tile.lanes, line);
    *kept[0] = line.total.products.first_lane(), *kept[1] = line.total.values.first_lane();
    *kept[2] = line.error.products.first_lane(), *kept[3] = line.error.values.first_lane();
  }
}

// For plain lines that are too short to be aligned.
template <class P, class Count = int, class Real>
NORMKIT_NOINLINE void write_short_lines(const P& given, const Tile& tile, Stats<Real>& stats) {
  if constexpr (has_twin_for_few<P, Count>) {
    if (ends_in_few<Real>(tile.lanes)) return write_short_lines<P, Few>(given, tile, stats);
  }
  constexpr Index lanes = Block<Real>::lanes;
  P p = given;
  const Index whole = tile.lanes & -lanes, ahead = tile.ahead;
  const Count rest{static_cast<int>(tile.lanes - whole)};
  const bool is_far = tile.is_far;
  const LineBlocks<P, may_split<P> && !P::sums_parameters, false> blocks(p);
  GroupsOfLines<Real> groups(tile, stats);
  for (Index left = tile.lines; left > 0; --left, move_on(p, 1), groups.next()) {
    OneGroup<Real> group(groups.coefficients, stats.capacity);
    AsPlain<decltype(group)> plain{group};
    for (Index i = 0; i < whole; i += lanes) {
      if (ahead != 0) request_line<lanes, true>(p, opaque(i) + ahead, is_far);
      write(p, plain, blocks.at(i, Whole{}));
    }
    if (!std::is_same_v<Count, Few> && rest == 0) continue;
    if (ahead != 0) request_line<lanes>(p, whole + ahead, is_far), request_seam(p, whole, rest);
    write(p, plain, blocks.at(whole, rest));
  }
}

template <class P, class Real>
NORMKIT_NOINLINE void write_along(const void* pipeline, const Tile& given, Stats<Real>& stats) {
  if constexpr (is_tuned && P::strided) {
    if (stats.are_plain && given.lanes < tuning::aligned_store_width)
      return write_short_lines(*static_cast<const P*>(pipeline), given, stats);
  }
  P p = *static_cast<const P*>(pipeline);
  const Tile tile = given;
  [[maybe_unused]] const bool is_short = stats.are_plain && has_uniform_lines(p);
  auto [coefficients, lines_per_group, in_group] = GroupsOfLines<Real>(tile, stats);
  for (Index left = tile.lines; left > 0; ++coefficients, in_group = 0) {
    OneGroup<Real, coefficient::all> group(coefficients, stats.capacity);
    for (; in_group < lines_per_group && left > 0; ++in_group, --left, move_on(p, 1)) {
      if constexpr (is_tuned && P::strided) {
        if (NORMKIT_LIKELY(is_short)) {
          write_line<true, true>(p, group, tile);
          continue;
        }
      }
      write_line<true, false>(p, group, tile);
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
