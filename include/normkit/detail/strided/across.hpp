// The traversal across a strip of neighbouring groups, for a normalized axis that is not the
// contiguous one. Each lane is a group, so nothing is transposed and no sum crosses lanes.
#ifndef NORMKIT_STRIDED_ACROSS
#define NORMKIT_STRIDED_ACROSS
#include "normkit/detail/strided/stage.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> Index strip_groups(const Plan& plan) {
  return Stats<Real>::capacity / plan.channels.extent;
}

template <class Real> struct Across : OnTiles<Across<Real>, Real> {
  using Base = OnTiles<Across, Real>;
  using Base::call, Base::groups, Base::origin, Base::stage, Base::stats;
  static constexpr Index levels = 6, node = Branch<Real>::node;
  static_assert(sum_lanes<Real>(false, Pass::measure) <= 1 << levels);

  Stats<Real> channel_stats{};
  alignas(tuning::cache_line) Real tree[std::size_t{levels * node}];

  Across(const PlannedCall<Real>& whole, double* slab)
      : Base(whole, slab,
             {whole.plan.channels.extent > 1 ? 2 : 1,
              {whole.plan.neighbours, whole.plan.channels}}) {}

  void run(const Offsets& first, Index count) {
    this->in_batches(first, count, strip_groups<Real>(call.plan));
  }

  Index channels() const { return call.plan.channels.extent; }
  const Loop& lines() const { return call.plan.elements.innermost(); }
  Index runs() const { return call.plan.elements.iterations(call.plan.elements.depth - 1); }
  Window window_of(Index run) const {
    const Offsets start = call.plan.elements.at(origin, run, call.plan.elements.depth - 1);
    return {start, &lines(), lines().extent, 0, groups.count * channels()};
  }

  // The groups' coefficients, repeated for each of their channels.
  NORMKIT_NOINLINE Stats<Real>& by_lane() {
    if (channels() == 1) return stats;
    call.kernels.spread(stats, groups.count, channels(), channel_stats);
    return channel_stats;
  }

  // Short channels have an order of their own: each over its positions, and then the channels.
  NORMKIT_NOINLINE void sum(Pass pass) {
    Stats<Real>& lanes = by_lane();
    lanes.clear_sums();
    for (Index run = 0; run < runs(); ++run) sum_run(pass, window_of(run), lanes);
    for (int which = 0; channels() > 1 && which < term::all; ++which) {
      const Real* lane = lanes.sum(which);
      for (Index group = 0; group < groups.count; ++group) {
        double total = 0;
        for (Index k = 0; k < channels(); ++k) total = pinned(total + as_double(*lane++));
        stats.sum(which)[group] = static_cast<Real>(total);
      }
    }
  }

  // Follows the order of a row: the lines that one lane of a chunk would meet, then the tree over
  // those lanes. Taking them in bit-reversed order finishes each node as soon as possible.
  void sum_run(Pass pass, const Window& all, Stats<Real>& sums) {
    const Index most = channels() > 1 ? 1 : call.kernels.sum_lanes[static_cast<int>(pass)];
    Window window = all;
    const bool is_copied = stage.fit(window, pass);
    const void* pipeline = is_copied ? nullptr : stage.place(all, pass);
    for (Index start = 0; start < all.lines; start += most * tuning::sum_depth) {
      const Index count = lesser(all.lines - start, most * tuning::sum_depth);
      const Index lanes = lesser(most, power_of_two_up_to(2 * count - 1));
      Loop spaced{};
      for (int k = 0; is_copied && k < most_operands; ++k)
        spaced.stride[k] = lines().stride[k] * lanes;
      for (Index done = 0, lane = 0, depth = 0; done < lanes; ++done) {
        Branch<Real> branch{start + lane, start + count, lanes, all.lanes, tree + depth * node};
        branch.is_root = done == lanes - 1;
        while ((done >> branch.finished & 1) != 0) ++branch.finished;
        if (is_copied) {
          window = {all.origin, &spaced, divide_up(count - lane, lanes), 0, all.lanes};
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

  void write() {
    const Index ahead = channels() > 1 ? tuning::sum_depth * lines().stride[0] : groups.count;
    const bool prefetches = call.operands.of[0].layout->size >= tuning::prefetched_strip_elements;
    const Tile tile = whole_rows(groups, 0, prefetches ? ahead : 0);
    Stats<Real>& lanes = by_lane();
    for (Index run = 0; run < runs(); ++run)
      stage.write(call.kernels.write_across, window_of(run), tile, lanes);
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

// Repeats each group's coefficients. What a block writes beyond them is overwritten or unused.
template <class Real>
void spread(const Stats<Real>& stats, Index count, Index channels, Stats<Real>& to) {
  for (int which = 0; which < coefficient::all; ++which) {
    for (Index group = 0, lane = 0; group < count; lane = ++group * channels) {
      for (; lane < (group + 1) * channels; lane += Block<Real>::lanes)
        Block<Real>::broadcast(stats.of[which][group]).store(to.of[which] + lane);
    }
  }
}

template <class P, class Real>
void write_across(const void* pipeline, const Tile& given, Stats<Real>& stats) {
  P p = *static_cast<const P*>(pipeline);
  const Tile tile = given;
  for (Index line = 0; line < tile.lines; ++line, move_on(p, 1))
    write_line<Mode::any, false>(p, GroupsInLanes<Real>{stats}, tile.lanes, tile.ahead);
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
  const GroupsInLanes<Real> groups{stats};
  const Branch<Real> branch = given;
  for (Index i = 0; i < branch.lanes; i += B::lanes) {
    B products = B::broadcast(0), values = products;
    const int count = lanes_in<Real>(branch.lanes - i);
    auto input = *static_cast<const typename Terms::Input*>(pipeline);
    move_on(input, branch.first);
    for (Index line = branch.first; line < branch.end;
         line += branch.step, move_on(input, branch.step)) {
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
