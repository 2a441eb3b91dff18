// The traversal across a strip of neighbouring groups, for a normalized axis that is not the
// contiguous one. Each lane is a group, so nothing is transposed and no sum crosses lanes.
#ifndef NORMKIT_STRIDED_ACROSS
#define NORMKIT_STRIDED_ACROSS
#include "normkit/detail/strided/stage.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct Across : Tiles<Real> {
  using Base = Tiles<Real>;
  using Base::call, Base::groups, Base::origin, Base::stage, Base::stats;
  static constexpr Index levels = 7, node = Branch<Real>::node;
  static_assert(sum_lanes<Real>(false, Pass::measure) < 1 << levels);

  // The coefficients that d and n take.
  static constexpr unsigned of_d = 1U << coefficient::minus_pivot | 1U << coefficient::scale;
  static constexpr unsigned of_n = of_d | 1U << coefficient::slope | 1U << coefficient::shift;

  Stats<Real> channel_stats{};
  alignas(tuning::cache_line) Real tree[std::size_t{levels * node}];
  Nest strip;

  Across(const PlannedCall<Real>& whole, double* slab) : Base(whole, slab) {
    strip.depth = channels() > 1 ? 2 : 1;
    strip.loop[0] = whole.plan.neighbours, strip.loop[1] = whole.plan.channels;
    stage.follow(strip);
  }

  void run(const Offsets& first, Index count) {
    const Index reread =
        power_of_two_up_to(lesser<Index>(tuning::reread_elements / call.job.width, stats.capacity));
    this->in_batches(
        *this, first, count,
        reread * channels() >= tuning::fewest_reread_channels ? reread : stats.capacity);
  }

  Index channels() const { return call.plan.channels.extent; }
  const Loop& lines() const { return call.plan.elements.innermost(); }
  Index band_lines() const {
    const Index fitting = tuning::band_elements / (call.plan.neighbours.extent * channels());
    return greater(power_of_two_up_to(fitting), tuning::fewest_band_lines);
  }
  // The elements to the next band, or to the next strip where that is all of the batch.
  Index ahead() const {
    if (!call.job.traffic.prefetches) return 0;
    return channels() > 1 ? band_lines() * lines().stride[0] : groups.count;
  }

  // Visits each strip of each band of positions, with its groups' `wanted` coefficients in each
  // lane.
  template <class Visit> void in_strips(unsigned wanted, Index head, const Visit& visit) {
    const Index positions = call.job.width / channels(), all = groups.count * channels();
    if (channels() == 1) return visit(Stretch{0, positions}, Stretch{0, all}, stats);
    for (Index first = 0, band = band_lines(); first < positions; first += band) {
      for (Stretch lanes{0, 0}; lanes.first < all; lanes.first += lanes.count) {
        lanes.count = lesser<Index>(lanes.first < head ? head : stats.capacity, all - lanes.first);
        call.kernels.spread(stats, channels(), lanes, wanted, channel_stats);
        visit(Stretch{first, lesser(band, positions - first)}, lanes, channel_stats);
      }
    }
  }
  // The positions from `first` to `end` that are evenly spaced.
  NORMKIT_NOINLINE Window window_of(Index first, Index end, const Stretch& lanes) const {
    const Nest& elements = call.plan.elements;
    const Index line = elements.depth == 1 ? first : first % lines().extent;
    return {elements.at(origin, first, elements.depth), &lines(),
            lesser(end - first, lines().extent - line), lanes.first, lanes.count};
  }

  // Short channels have an order of their own: each over the positions of a band, then the
  // channels, and then the bands.
  NORMKIT_NOINLINE void sum(Pass pass) {
    double totals[std::size_t{Stats<Real>::capacity}][term::all];
    if (channels() > 1)
      std::memset(totals, 0, static_cast<std::size_t>(groups.count) * sizeof *totals);
    in_strips(pass == Pass::measure ? of_d : of_n | 1U << coefficient::gain, 0,
              [&](const Stretch& band, const Stretch& lanes, Stats<Real>& sums) {
                sums.clear_sums();
                if (channels() == 1) return sum_like_a_row(pass, window_of(0, band.count, lanes));
                sum_positions(pass, band, lanes);
                add_channels(lanes, totals);
              });
    for (Index k = 0; channels() > 1 && k < groups.count; ++k) {
      for (int which = 0; which < term::all; ++which)
        stats.sum(which)[k] = static_cast<Real>(totals[k][which]);
    }
  }

  void add_channels(const Stretch& lanes, double (*totals)[term::all]) {
    Stats<Real>& sums = channel_stats;
    const Index group = lanes.first / channels();
    totals += group;
    for (Index lane = 0, end = (group + 1) * channels() - lanes.first; lane < lanes.count;
         end += channels(), ++totals) {
      double products = (*totals)[term::products], values = (*totals)[term::values];
      for (const Index last = lesser(end, lanes.count); lane < last; ++lane) {
        products = pinned(products + as_double(sums.sum(term::products)[lane]));
        values = pinned(values + as_double(sums.sum(term::values)[lane]));
      }
      (*totals)[term::products] = products, (*totals)[term::values] = values;
    }
  }

  // Chunks of positions, wherever the operands' strides cut them.
  void sum_positions(Pass pass, const Stretch& band, const Stretch& lanes) {
    const Index end = band.first + band.count, requested = ahead();
    for (Index first = band.first; first < end;) {
      const Window all = window_of(first, end, lanes);
      const void* const in_place = placed(all, pass);
      for (Index line = 0, count = 0; line < all.lines; line += count, first += count) {
        count = lesser(all.lines - line, tuning::sum_depth - first % tuning::sum_depth);
        Branch<Real> leaf{line, line + count, 1, lanes.count, requested, tree};
        leaf.continues = first % tuning::sum_depth != 0;
        leaf.is_root = (first + count) % tuning::sum_depth == 0 || first + count == end;
        sum_leaf(pass, all, in_place, leaf, channel_stats);
      }
    }
  }

  // The lines that one lane of a chunk would meet, then the tree over those lanes. Taking them in
  // bit-reversed order finishes each node as soon as possible.
  void sum_like_a_row(Pass pass, const Window& all) {
    const Index most = call.kernels.sum_lanes[static_cast<int>(pass)];
    const void* const in_place = placed(all, pass);
    for (Index start = 0; start < all.lines; start += most * tuning::sum_depth) {
      const Index count = lesser(all.lines - start, most * tuning::sum_depth);
      const Index lanes = lesser(most, power_of_two_up_to(2 * count - 1));
      for (Index done = 0, lane = 0, depth = 0; done < lanes; ++done) {
        Branch<Real> leaf{start + lane, start + count, lanes, all.lanes, 0, tree + depth * node};
        leaf.is_root = done == lanes - 1;
        while ((done >> leaf.finished & 1) != 0) ++leaf.finished;
        sum_leaf(pass, all, in_place, leaf, stats);
        depth += 1 - leaf.finished;
        lane ^= lanes - (lanes >> (leaf.finished + 1));
      }
    }
  }

  // The pipeline, or null where an operand needs a copy.
  const void* placed(Window all, Pass pass) {
    return stage.fit(all, pass) ? nullptr : stage.place(all, pass);
  }
  NORMKIT_INLINE void sum_leaf(Pass pass, const Window& all, const void* in_place,
                               const Branch<Real>& leaf, Stats<Real>& sums) {
    if (in_place == nullptr) return sum_copies(pass, all, leaf, sums);
    call.kernels.sum_across[static_cast<int>(pass)](in_place, leaf, sums);
  }
  // As many of a leaf's lines at a time as there is room for.
  NORMKIT_NOINLINE void sum_copies(Pass pass, Window window, const Branch<Real>& leaf,
                                   Stats<Real>& sums) {
    Loop spaced = lines();
    for (int k = 0; k < spaced.operands; ++k) spaced.stride[k] *= leaf.step;
    Index left = divide_up(leaf.end - leaf.first, leaf.step);
    if (left > 0) window.origin.advance(lines(), leaf.first);
    window.line_loop = &spaced, window.lines = left;
    stage.fit(window, pass);
    for (bool continues = leaf.continues;; continues = true) {
      left -= window.lines = lesser(window.lines, left);
      const Branch<Real> part{0,
                              window.lines,
                              1,
                              leaf.lanes,
                              0,
                              leaf.top,
                              left == 0 ? leaf.finished : 0,
                              left == 0 && leaf.is_root,
                              continues};
      call.kernels.sum_across[static_cast<int>(pass)](stage.place(window, pass), part, sums);
      if (left == 0) return;
      window.origin.advance(spaced, window.lines);
    }
  }

  // The channels before the first output reaches a cache line.
  Index head() const {
    for (int k = 0;
         groups.count * channels() >= tuning::aligned_store_width && k < call.operands.count; ++k) {
      const OperandInfo& info = call.operands.of[k];
      if (info.written && info.shape == Shape::like_x)
        return static_cast<Index>((0 - address_of(info.at(origin.of[k]))) % tuning::cache_line) /
               info.element_bytes;
    }
    return 0;
  }

  void write() {
    const Tile tile = whole_rows(groups, 0, ahead());
    in_strips(call.job.backward ? ~0U : of_n, head(),
              [&](const Stretch& band, const Stretch& lanes, Stats<Real>& coefficients) {
                for (Index first = band.first, end = first + band.count; first < end;) {
                  const Window window = window_of(first, end, lanes);
                  stage.write(call.kernels.write_across, window, tile, coefficients);
                  first += window.lines;
                }
              });
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/across.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// The coefficients of a tile whose lanes are groups.
template <class Real> struct GroupsInLanes {
  const Stats<Real>& stats;

  NORMKIT_HOT Block<Real> operator()(int which, Index i) const {
    return Block<Real>::load(stats.of[which] + i);
  }
};

// Those of one block of it, in registers.
template <class Real> struct BlockOfGroups {
  Block<Real> of[coefficient::all];

  NORMKIT_HOT BlockOfGroups(const Stats<Real>& stats, Index i) {
    NORMKIT_UNROLL
    for (int k = 0; k < coefficient::all; ++k) of[k] = Block<Real>::load(stats.of[k] + i);
  }
  NORMKIT_HOT Block<Real> operator()(int which, Index) const { return of[which]; }
};

// Repeats each group's coefficients. What a vector writes beyond them is overwritten or unused.
template <class Real> void spread(const Stats<Real>& stats, Index channels, const Stretch& lanes,
                                  unsigned wanted, Stats<Real>& to) {
  const Index first = lanes.first / channels, count = lanes.count;
  for (int which = 0; which < coefficient::all; ++which) {
    if ((wanted >> which & 1U) == 0) continue;
    const Real* value = stats.of[which] + first;
    for (Index lane = 0, end = (first + 1) * channels - lanes.first; lane < count;
         lane = end, end += channels) {
      auto all = Vector<Real>::broadcast(*value++);
      do all.store(to.of[which] + lane);
      while ((lane += all.lanes) < lesser(end, count));
    }
  }
}

// One block of several lines, which have the same parameters.
template <class Real> struct Column {
  const BlockOfGroups<Real>& groups;
  Index lines, ahead;
};

template <class P, class Real, class A, class... Blocks>
NORMKIT_HOT void write_column(const P& p, const Column<Real>& column, A at, Blocks&... parameters) {
  P line = p;
  Index left = column.lines;
  do {
    if (NORMKIT_UNLIKELY(column.ahead != 0))
      request<Block<Real>::lanes>(line, opaque(at.i) + column.ahead);
    write_block(line, column.groups, at, parameters...);
    move_on<false>(line, 1);
  } while (--left > 0);
}
template <class P, class Real, class A, class B>
NORMKIT_HOT void write_block(const P& p, const Column<Real>& column, A at, const B& weight,
                             const B& bias) {
  write_column(p, column, at, weight, bias);
}
template <class P, class Real, class A, class B>
NORMKIT_HOT void write_block(const P& p, const Column<Real>& column, A at, const B& weight,
                             B& dweight, B& dbias) {
  write_column(p, column, at, weight, dweight, dbias);
}

// For channels that are last: goes down a few lines before it goes on to their next block.
template <class P, class Real>
void write_columns(const void* pipeline, const Tile& given, Stats<Real>& stats) {
  constexpr Index lanes = Block<Real>::lanes;
  const Tile tile = given;
  for (Index first = 0; first < tile.lines; first += tuning::column_lines) {
    const Index lines = lesser<Index>(tile.lines - first, tuning::column_lines);
    for (Index i = 0; i < tile.lanes; i += lanes) {
      P p = *static_cast<const P*>(opaque(pipeline));
      const Index together = has_fixed_parameters(p) ? lines : 1;
      move_on(p, first);
      BlockOfGroups<Real> groups(stats, i);
      const Column<Real> column{groups, together, tile.ahead};
      for (Index left = lines; left > 0; left -= together, move_on(p, 1)) {
        if (NORMKIT_LIKELY(i + lanes <= tile.lanes)) {
          write(p, column, At<Real, Mode::any, false>{i, {}, true});
        } else {
          write(p, column, At<Real, Mode::any, false, int>{i, static_cast<int>(tile.lanes - i)});
        }
      }
    }
  }
}

// Along another axis the parameters change from line to line, and lines lie too far apart for that.
template <class P, class Real>
void write_across(const void* pipeline, const Tile& given, Stats<Real>& stats) {
  P p = *static_cast<const P*>(pipeline);
  const Tile tile = given;
  for (Index line = 0; line < tile.lines; ++line, move_on(p, 1))
    write_line<false>(p, GroupsInLanes<Real>{stats}, tile.lanes, tile.ahead);
}

// Takes a sum up through the finished nodes of the tree. It then waits in their place, or as the
// root is carried to its total.
template <class Real> NORMKIT_HOT void climb(Block<Real> sum, const Branch<Real>& branch, int which,
                                             Index i, Stats<Real>& stats) {
  using B = Block<Real>;
  Real* waiting = branch.top + Index{which} * stats.capacity + i;
  for (int level = 0; level < branch.finished; ++level) sum = B::load(waiting -= branch.node) + sum;
  if (!branch.is_root) return sum.store(waiting);
  B total = B::load(stats.sum(which) + i), error = B::load(stats.error[which] + i);
  carry(sum, total, error);
  total.store(stats.sum(which) + i);
  error.store(stats.error[which] + i);
}

template <class Terms, class Real>
void sum_across(const void* pipeline, const Branch<Real>& given, Stats<Real>& stats) {
  using B = Block<Real>;
  const Branch<Real> branch = given;
  for (Index i = 0; i < branch.lanes; i += B::lanes) {
    BlockOfGroups<Real> groups(stats, i);
    B products = B::broadcast(0), values = products;
    if (NORMKIT_UNLIKELY(branch.continues)) {
      products = B::load(branch.top + term::products * stats.capacity + i);
      if (Terms::centred) values = B::load(branch.top + term::values * stats.capacity + i);
    }
    const int count = lanes_in<Real>(branch.lanes - i);
    auto input = *static_cast<const typename Terms::Input*>(pipeline);
    move_on(input, branch.first);
    for (Index line = branch.first; line < branch.end;
         line += branch.step, move_on(input, branch.step)) {
      if (branch.ahead != 0) request<B::lanes>(input, i + branch.ahead);
      if (NORMKIT_LIKELY(count == B::lanes)) {
        Terms::add(input, groups, At<Real, Mode::any, false>{i, {}}, products, values);
      } else {
        Terms::add(input, groups, At<Real, Mode::any, false, int>{i, count}, products, values);
      }
    }
    climb(products, branch, term::products, i, stats);
    if (Terms::centred) climb(values, branch, term::values, i, stats);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
