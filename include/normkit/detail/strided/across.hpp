// The traversal across a strip of neighbouring groups, for a normalized axis that is not the
// contiguous one. Each lane is a group, so nothing is transposed and no sum crosses lanes.
#ifndef NORMKIT_STRIDED_ACROSS
#define NORMKIT_STRIDED_ACROSS
#include "normkit/detail/strided/stage.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct Across : OnTiles<Across<Real>, Real> {
  using Base = OnTiles<Across, Real>;
  using Base::call, Base::groups, Base::origin, Base::stage, Base::stats;
  static constexpr Index levels = 6, node = Branch<Real>::node;
  static_assert(sum_lanes<Real>(false, Pass::measure) <= 1 << levels);

  // The coefficients that d and n take.
  static constexpr unsigned of_d = 1U << coefficient::minus_pivot | 1U << coefficient::scale;
  static constexpr unsigned of_n = of_d | 1U << coefficient::slope | 1U << coefficient::shift;

  Stats<Real> channel_stats{};
  alignas(tuning::cache_line) Real tree[std::size_t{levels * node}];

  Across(const PlannedCall<Real>& whole, double* slab)
      : Base(whole, slab,
             {whole.plan.channels.extent > 1 ? 2 : 1,
              {whole.plan.neighbours, whole.plan.channels}}) {}

  void run(const Offsets& first, Index count) {
    const Index reread =
        power_of_two_up_to(lesser<Index>(tuning::reread_elements / call.job.width, stats.capacity));
    this->in_batches(
        first, count,
        reread * channels() >= tuning::fewest_reread_channels ? reread : stats.capacity);
  }

  Index channels() const { return call.plan.channels.extent; }
  const Loop& lines() const { return call.plan.elements.innermost(); }
  Index band_lines() const {
    const Index fitting = tuning::band_elements / absolute(lines().stride[0]);
    return greater(power_of_two_up_to(fitting), tuning::fewest_band_lines);
  }
  // The elements to the next band, or to the next strip where that is all of the batch.
  Index ahead() const {
    if (!call.job.traffic.prefetches) return 0;
    return channels() > 1 ? band_lines() * lines().stride[0] : groups.count;
  }

  // Visits each strip of each band, with its groups' `wanted` coefficients in each lane.
  template <class Visit> void in_strips(unsigned wanted, Index head, const Visit& visit) {
    const Nest& elements = call.plan.elements;
    if (channels() == 1)
      return visit(Window{origin, &lines(), lines().extent, 0, groups.count}, stats);
    const Index band = band_lines(), all = groups.count * channels();
    for (Index run = 0; run < elements.iterations(elements.depth - 1); ++run) {
      Window window{elements.at(origin, run, elements.depth - 1), &lines(), 0, 0, 0};
      for (Index left = lines().extent; left > 0;
           left -= band, window.origin.advance(lines(), band)) {
        window.lines = lesser(band, left);
        for (Index& first = window.first_lane = 0; first < all; first += window.lanes) {
          window.lanes = lesser<Index>(first < head ? head : stats.capacity, all - first);
          call.kernels.spread(stats, channels(), {first, window.lanes}, wanted, channel_stats);
          visit(window, channel_stats);
        }
      }
    }
  }

  // Short channels have an order of their own: each over the positions of a band, then the
  // channels, and then the bands.
  NORMKIT_NOINLINE void sum(Pass pass) {
    double totals[std::size_t{Stats<Real>::capacity}][term::all];
    if (channels() > 1)
      std::memset(totals, 0, static_cast<std::size_t>(groups.count) * sizeof *totals);
    in_strips(pass == Pass::measure ? of_d : of_n | 1U << coefficient::gain, 0,
              [&](const Window& window, Stats<Real>& sums) {
                sums.clear_sums();
                sum_strip(pass, window, sums);
                if (channels() > 1) add_channels(window, sums, totals);
              });
    for (Index k = 0; channels() > 1 && k < groups.count; ++k) {
      for (int which = 0; which < term::all; ++which)
        stats.sum(which)[k] = static_cast<Real>(totals[k][which]);
    }
  }

  void add_channels(const Window& window, Stats<Real>& sums, double (*totals)[term::all]) const {
    const Index group = window.first_lane / channels();
    totals += group;
    for (Index lane = 0, end = (group + 1) * channels() - window.first_lane; lane < window.lanes;
         end += channels(), ++totals) {
      double products = (*totals)[term::products], values = (*totals)[term::values];
      for (const Index last = lesser(end, window.lanes); lane < last; ++lane) {
        products = pinned(products + as_double(sums.sum(term::products)[lane]));
        values = pinned(values + as_double(sums.sum(term::values)[lane]));
      }
      (*totals)[term::products] = products, (*totals)[term::values] = values;
    }
  }

  // Follows the order of a row: the lines that one lane of a chunk would meet, then the tree over
  // those lanes. Taking them in bit-reversed order finishes each node as soon as possible.
  void sum_strip(Pass pass, const Window& all, Stats<Real>& sums) {
    const Index most = channels() > 1 ? 1 : call.kernels.sum_lanes[static_cast<int>(pass)];
    Window window = all;
    const bool is_copied = stage.fit(window, pass);
    const void* pipeline = is_copied ? nullptr : stage.place(all, pass);
    const Index requested = channels() > 1 && !is_copied ? ahead() : 0;
    for (Index start = 0; start < all.lines; start += most * tuning::sum_depth) {
      const Index count = lesser(all.lines - start, most * tuning::sum_depth);
      const Index lanes = lesser(most, power_of_two_up_to(2 * count - 1));
      Loop spaced{};
      for (int k = 0; is_copied && k < most_operands; ++k)
        spaced.stride[k] = lines().stride[k] * lanes;
      for (Index done = 0, lane = 0, depth = 0; done < lanes; ++done) {
        Branch<Real> branch{start + lane, start + count, lanes,
                            all.lanes,    requested,     tree + depth * node};
        branch.is_root = done == lanes - 1;
        while ((done >> branch.finished & 1) != 0) ++branch.finished;
        if (is_copied) {
          window = {all.origin, &spaced, divide_up(count - lane, lanes), all.first_lane, all.lanes};
          window.origin.advance(lines(), start + lane);
          if (window.lines > 0) pipeline = stage.place(window, pass);
          branch.first = 0, branch.end = window.lines, branch.step = 1;
        }
        call.kernels.sum_across[static_cast<int>(pass)](pipeline, branch, sums);
        depth += 1 - branch.finished;
        lane ^= lanes - (lanes >> (branch.finished + 1));
      }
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
              [&](const Window& window, Stats<Real>& lanes) {
                stage.write(call.kernels.write_across, window, tile, lanes);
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
template <class Real> void spread(const Stats<Real>& stats, Index channels, const Lanes& lanes,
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
