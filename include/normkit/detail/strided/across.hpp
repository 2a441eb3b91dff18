// The traversal across a strip of neighbouring groups, for a normalized axis that is not the
// contiguous one. Each lane is a group, so nothing is transposed and no sum crosses lanes.
#ifndef NORMKIT_STRIDED_ACROSS
#define NORMKIT_STRIDED_ACROSS
#include "normkit/detail/strided/line.hpp"
#include "normkit/detail/strided/stage.hpp"

NORMKIT_BEGIN_DETAIL
// Tiles whose lanes are summed side by side, a leaf at a time.
template <class Real> struct Strips : Tiles<Real> {
  using Tiles<Real>::Tiles, Tiles<Real>::call, Tiles<Real>::stage;

  Loop strip_loops[2];
  Nest strip{0, strip_loops};

  const Loop& lines() const { return call.plan.elements.innermost(); }

  // Of the batch's first group.
  Index place_in_run() const {
    const Loop& run = call.plan.neighbours;
    return this->groups.first / run.stride[group_index] % run.extent;
  }

  // The pipeline, or null where an operand needs a copy.
  const void* placed(Window all, Pass pass) {
    return stage.fit(all, pass) ? nullptr : stage.place(all, pass);
  }
  NORMKIT_INLINE void sum_leaf(SumAcross<Real> kernel, Pass pass, const Window& all,
                               const void* in_place, Branch<Real>& leaf, Stats<Real>& sums) {
    leaf.is_far = call.job.traffic.is_far();
    if (in_place == nullptr) return sum_copies(kernel, pass, all, leaf, sums);
    kernel(in_place, leaf, sums);
  }
  // As many of a leaf's lines at a time as there is room for.
  NORMKIT_NOINLINE void sum_copies(SumAcross<Real> kernel, Pass pass, Window window,
                                   const Branch<Real>& leaf, Stats<Real>& sums) {
    Loop spaced = *window.line_loop;
    Index left = leaf.lines;
    if (left > 0) window.origin.advance(spaced, leaf.first);
    spaced.lengthen(leaf.step);
    window.line_loop = &spaced, window.lines = left;
    stage.fit(window, pass);
    for (bool continues = leaf.continues;; continues = true) {
      left -= window.lines = lesser(window.lines, left);
      Branch<Real> part{0, window.lines, 1, leaf.lanes, 0, leaf.top};
      if (left == 0) part.finished = leaf.finished, part.is_root = leaf.is_root;
      part.continues = continues;
      kernel(stage.place(window, pass), part, sums);
      if (left == 0) return;
      window.origin.advance(spaced, window.lines);
    }
  }
};

template <class Real> struct Across : Strips<Real> {
  using Base = Strips<Real>;
  using Base::call, Base::groups, Base::lines, Base::origin, Base::stage, Base::stats, Base::strip;
  static constexpr Index levels = 7, node = term::all * Index{Stats<Real>::capacity};
  static_assert(sum_lanes<Real>(false, Pass::measure) < 1 << levels);

  Real* const tree = static_cast<Real*>(stage.set_aside(levels * node * Index{sizeof(Real)}));
  // Whether each line has one value of each parameter, and totals of its own.
  bool is_uniform = call.kernels.write_uniform_across != nullptr;

  Across(const PlannedCall<Real>& whole, double* slab) : Base(whole, slab) {
    strip.depth = 1, strip.loop[0] = whole.plan.neighbours;
    stage.follow(strip);
    stats.strip = {stats.of[0], stats.capacity, false};
    for (int k = 0; k < call.operands.count; ++k) {
      const OperandInfo& info = call.operands.of[k];
      if (info.is_parameter())
        is_uniform &= strip.loop[0].stride[k] == 0 && (!info.summed || lines().stride[k] != 0);
    }
  }

  void run(const Offsets& first, Index count) {
    Offsets next = first;
    for (Index some = head(first, count); count > 0; count -= some, some = count) {
      this->in_batches(*this, next, some, stats.capacity);
      next.advance(call.plan.neighbours, some);
    }
  }

  // A long run starts with the groups before y reaches a cache line, so that its later strips are
  // aligned and can stream. The cuts of a backward are part of its order of summation.
  Index head(const Offsets& first, Index count) const {
    const int k = call.operands.first_output();
    const OperandInfo& y = call.operands.of[k];
    if (call.job.backward || count < tuning::fewest_aligned_strips * stats.capacity ||
        lines().stride[k] * y.element_bytes % tuning::cache_line != 0)
      return 0;
    return bytes_before_line(y.at(first.of[k])) / y.element_bytes;
  }

  Window window() const { return {origin, &lines(), lines().extent, 0, groups.count}; }

  // In the order of a row: the lines that one lane of a chunk would meet, then the tree over those
  // lanes. Taking them in bit-reversed order finishes each node as soon as possible.
  NORMKIT_NOINLINE void sum(Pass pass) {
    const Window all = window();
    stats.clear_sums();
    const Index chunk = call.kernels.chunk[static_cast<int>(pass)];
    const SumAcross<Real> kernel = call.kernels.sum_across[static_cast<int>(pass)];
    const Index pitch = lines().stride[0];
    const void* const in_place = this->placed(all, pass);
    for (Index start = 0; start < all.lines; start += chunk) {
      const Index count = lesser(all.lines - start, chunk);
      const Index lanes = lesser(chunk / tuning::sum_depth, power_of_two_up_to(2 * count - 1));
      const Index fewest = count / lanes, longer = count % lanes;
      Branch<Real> leaf{0, 0, lanes, all.lanes, 0, tree};
      leaf.request_pitch = lanes * pitch;
      for (Index done = 0, lane = 0; done < lanes; ++done) {
        int finished = 0;
        while ((done >> finished & 1) != 0) ++finished;
        const Index next = lane ^ (lanes - (lanes >> (finished + 1)));
        leaf.first = start + lane, leaf.lines = fewest + (lane < longer);
        leaf.finished = finished, leaf.is_root = done == lanes - 1;
        leaf.ahead = (next - lane) * pitch;
        this->sum_leaf(kernel, pass, all, in_place, leaf, stats);
        leaf.top += (1 - finished) * node, lane = next;
      }
    }
  }

  // From this strip to the one that it requests, which may lie in the next run. That is the next
  // but one where unaligned lines reach into it. Either saves up to half (Zen 5).
  Index to_later_strip() const {
    const Loop& run = call.plan.neighbours;
    const OperandInfo& x = call.operands.of[0];
    const Index capacity = stats.capacity, padded_run = round_up(run.extent, capacity);
    const auto pitch = static_cast<std::uintptr_t>(lines().stride[0] * x.element_bytes);
    const bool is_aligned = (address_of(x.at(origin.of[0])) | pitch) % tuning::cache_line == 0;
    const Index step = is_aligned || padded_run == capacity ? capacity : 2 * capacity;
    const bool stays = call.plan.outer.depth == 0 || this->place_in_run() + step < padded_run;
    return stays ? step : step - padded_run + call.plan.outer.innermost().stride[0];
  }

  void write() {
    const Index ahead = call.job.traffic.prefetches_strips
                            ? to_later_strip()
                            : tuning::near_request_lines * lines().stride[0];
    const bool is_short = is_uniform && stats.are_plain;
    stats.strip.are_split = false;
    stage.expect_terms(is_short ? call.kernels.block_lanes / 2 : 0);
    stage.write(is_short ? call.kernels.write_uniform_across : call.kernels.write_across, window(),
                whole_rows(groups, 0, ahead), stats);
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
template <class Real, bool Split> struct BlockOfGroups {
  Block<Real> of[coefficient::all];

  NORMKIT_HOT BlockOfGroups(const StripRows<Real>& rows, Index i) {
    NORMKIT_UNROLL
    for (int k = 0; k < coefficient::all; ++k)
      of[k] = Block<Real>::load(rows[k] + i).template split<Split>();
  }
  NORMKIT_HOT Block<Real> operator()(int which, Index) const { return of[which]; }
};

template <class P, class Real, bool Plain = false>
void write_across(const void* pipeline, const Tile& given, Stats<Real>& stats) {
  P p = *static_cast<const P*>(pipeline);
  const Tile tile = given;
  for (Index line = 0; line < tile.lines; ++line, move_on(p, 1))
    write_line<false, Plain>(p, GroupsInLanes<Real>{stats}, tile);
}

template <class Real>
NORMKIT_HOT void carry_into(Stats<Real>& stats, int which, Index i, const Block<Real>& sum) {
  using B = Block<Real>;
  B total = B::load(stats.sum(which) + i), error = B::load(stats.error[which] + i);
  carry(sum, total, error);
  total.store(stats.sum(which) + i);
  error.store(stats.error[which] + i);
}

// Takes a block's sums up through the finished nodes of the tree. They then wait in their place, or
// as the root are carried to their totals.
template <bool Centred, bool Split, class Real>
NORMKIT_HOT void climb(Block<Real> products, Block<Real> values, const Branch<Real>& branch,
                       Index i, Index to_values, Stats<Real>& stats) {
  using B = Block<Real>;
  products = products.template in_order<Split>();
  if constexpr (Centred) values = values.template in_order<Split>();
  Real* waiting = branch.top + i;
  for (int level = 0; level < branch.finished; ++level) {
    products = B::load(waiting -= term::all * to_values) + products;
    if constexpr (Centred) values = B::load(waiting + to_values) + values;
  }
  if (NORMKIT_UNLIKELY(branch.is_root)) {
    carry_into(stats, term::products, i, products);
    if constexpr (Centred) carry_into(stats, term::values, i, values);
  } else {
    products.store(waiting);
    if constexpr (Centred) values.store(waiting + to_values);
  }
}

// Adds some blocks of a leaf's lines. A request in each costs less than a test of whether it pays.
template <class Terms, bool Plain, int Blocks, class Real, bool Split, class Count>
NORMKIT_HOT void sum_columns(typename Terms::Input& first, const Branch<Real>& branch,
                             const StripRows<Real>& rows, At<Real, Mode::any, Split, Count> at,
                             Block<Real>* products, Block<Real>* values) {
  constexpr Index lanes = Block<Real>::lanes;
  static_assert(Blocks == 1 || (Plain && Terms::pass == Pass::measure), "They need no group.");
  BlockOfGroups<Real, Split> block(rows, at.i);
  const PlainIf<Plain, decltype(block)> groups{block};
  const bool goes_down = branch.request_pitch != 0;
  Index requested = branch.ahead + at.i * (goes_down ? 1 : branch.lines);
  auto input = first;
  for (Index left = branch.lines; left > 0; --left, move_on(input, branch.step)) {
    request_line<Blocks * lanes>(first, requested, branch.is_far);
    requested += goes_down ? branch.request_pitch : Blocks * lanes;
    NORMKIT_UNROLL
    for (int k = 0; k < Blocks; ++k)
      Terms::add(input, groups, decltype(at){at.i + k * lanes, at.count}, products[k], values[k]);
  }
}

// Plain groups get a loop of their own where a pipeline expects to be Strided. It measures two
// blocks at once, as one would wait for its FMAs.
template <class Terms, bool Strided, class Real>
void sum_across(const void* pipeline, const Branch<Real>& given, Stats<Real>& stats) {
  using B = Block<Real>;
  // With AVX2, splitting a backward's coefficients costs more than the few lines of a leaf save.
  constexpr bool measures = Terms::pass == Pass::measure;
  constexpr bool split =
      (has_wide_registers || (Strided && measures)) && may_split<typename Terms::Input>;
  using InWhole = At<Real, Mode::any, split>;
  const Branch<Real> branch = given;
  const StripRows<Real> rows = stats.strip;
  auto input = *static_cast<const typename Terms::Input*>(pipeline);
  move_on(input, branch.first);
  Index i = 0;
  if constexpr (Strided) {
    constexpr int blocks = measures ? 2 : 1;
    const Index plain_end = stats.are_plain && !branch.continues ? branch.lanes : 0;
    while (i + Index{blocks} * B::lanes <= plain_end) {
      B products[std::size_t{blocks}], values[std::size_t{blocks}];
      NORMKIT_UNROLL
      for (int k = 0; k < blocks; ++k) products[k] = values[k] = B::broadcast(0);
      sum_columns<Terms, true, blocks>(input, branch, rows, InWhole{i, {}}, products, values);
      NORMKIT_UNROLL
      for (int k = 0; k < blocks; ++k, i += B::lanes)
        climb<Terms::centred, split>(products[k], values[k], branch, i, rows.pitch, stats);
    }
  }
  for (; i < branch.lanes; i += B::lanes) {
    B products = B::broadcast(0), values = products;
    if (NORMKIT_UNLIKELY(branch.continues)) {
      products = B::load(branch.top + i).template split<split>();
      if (Terms::centred) values = B::load(branch.top + rows.pitch + i).template split<split>();
    }
    if (NORMKIT_LIKELY(i + B::lanes <= branch.lanes)) {
      sum_columns<Terms, false, 1>(input, branch, rows, InWhole{i, {}}, &products, &values);
    } else {
      const At<Real, Mode::any, split, int> part{i, static_cast<int>(branch.lanes - i)};
      sum_columns<Terms, false, 1>(input, branch, rows, part, &products, &values);
    }
    climb<Terms::centred, split>(products, values, branch, i, rows.pitch, stats);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
