// The traversal of a GroupNorm whose channels are last. Each lane is a channel, and each line a
// position. The sums have an order of their own: each channel over some positions of a band, and
// then those sums in double, channel by channel (channel_sums.hpp).
#ifndef NORMKIT_STRIDED_CHANNELS
#define NORMKIT_STRIDED_CHANNELS
#include "normkit/detail/strided/across.hpp"
#include "normkit/detail/strided/channel_sums.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct ChannelsLast : Strips<Real> {
  using Base = Strips<Real>;
  using Base::call, Base::groups, Base::lines, Base::origin, Base::stage, Base::stats, Base::strip;
  // The coefficients that d and n take.
  static constexpr unsigned of_d = 1U << coefficient::minus_pivot | 1U << coefficient::scale;
  static constexpr unsigned of_n = of_d | 1U << coefficient::slope | 1U << coefficient::shift;
  static constexpr unsigned of_doubts = of_d | 1U << coefficient::gain;  // alike in plain groups

  const Index channels = call.plan.channels.extent, pitch = lines().stride[0];
  const Index positions = call.job.width / channels;
  double* const slab;
  Index most_lanes_in_strip = stats.capacity;
  ChannelSums<Real>* totals;
  StripRows<Real> sums;
  bool has_plain_rows = false;  // of_doubts
  Index next_batch = 0;         // see to_next_batch
  Index band = 0;               // positions that each strip takes before the next

  // Strips are wide unless they need the room for copies, or two more rows for a chunk that is cut.
  ChannelsLast(const PlannedCall<Real>& whole, double* gradients)
      : Base(whole, gradients), slab(gradients) {
    strip.depth = 2, strip.loop[0] = whole.plan.neighbours, strip.loop[1] = whole.plan.channels;
    stage.follow(strip);
    stage.leave_out_summed();
    Window all{{}, &lines(), 1, 0, strip.iterations(2)};
    const bool is_wide = whole.plan.elements.depth == 1 && !stage.fit(all, Pass::write);
    if (is_wide) most_lanes_in_strip = tuning::channel_strip_bytes / sizeof(Real);
    const Index row = most_lanes_in_strip + tuning::cache_line / Index{sizeof(Real)};
    const Index rows = StripRows<Real>::count + (is_wide ? 0 : term::all);
    constexpr Index own = round_up(sizeof *totals, tuning::cache_line);
    auto* const first = static_cast<Real*>(stage.set_aside(rows * row * Index{sizeof(Real)} + own));
    stats.strip = {first, row, false};
    sums = {stats.strip[sums.spare], row, false};
    totals = static_cast<ChannelSums<Real>*>(static_cast<void*>(stats.strip[rows]));
    totals->has_added = false;
  }

  void run(const Offsets& first, Index count) {
    const Index most = stats.capacity;
    const Index reread = power_of_two_up_to(lesser(tuning::reread_elements / call.job.width, most));
    const bool pays = reread * channels >= tuning::fewest_reread_channels;
    this->in_batches(*this, first, count, pays ? reread : most);
  }

  // Takes each strip of each band through a pass, with its groups' coefficients spread over it.
  NORMKIT_NOINLINE void in_strips(Pass pass) {
    const bool writes = pass == Pass::write;
    const Index all = groups.count * channels, head = writes ? channels_before_line() : 0;
    unsigned wanted = pass == Pass::measure ? of_d
                      : !call.job.backward  ? of_n
                      : !writes             ? of_n | 1U << coefficient::gain
                                            : ~0U;
    if (stats.are_plain) {
      // These stay from pass to pass, unless the room has since held a buffer.
      const Index most = lesser(strip.iterations(2), most_lanes_in_strip);
      if (!has_plain_rows || call.kernels.phases > 0)
        call.kernels.spread(stats, most, {0, most}, of_doubts);
      wanted &= ~of_doubts;
    }
    has_plain_rows = stats.are_plain;
    const bool is_one_strip = head == 0 && all <= most_lanes_in_strip;
    band = is_one_strip ? positions : lesser(positions, tuning::positions_per_total);
    for (Index first = 0; first < positions; first += band) {
      for (Stretch lanes{0, 0}; lanes.first < all; lanes.first += lanes.count) {
        lanes.count = lesser(lanes.first < head ? head : most_lanes_in_strip, all - lanes.first);
        if (wanted != 0) call.kernels.spread(stats, channels, lanes, wanted);
        const Index end = lesser(first + band, positions);
        writes ? write_strip(first, end, lanes) : sum_strip(pass, first, end, lanes);
      }
    }
  }
  // The positions from `first` to `end` that are evenly spaced.
  NORMKIT_NOINLINE Window window_of(Index first, Index end, const Stretch& lanes) const {
    const Nest& elements = call.plan.elements;
    const Index line = elements.depth == 1 ? first : first % lines().extent;
    Window window{origin, &lines(), lesser(end - first, lines().extent - line), lanes.first,
                  lanes.count};
    elements.advance(window.origin, first, elements.depth);
    return window;
  }

  void sum(Pass pass) { totals->sum(*this, pass); }

  NORMKIT_NOINLINE void sum_by_channels(Pass pass) {
    totals->clear(groups.count);
    in_strips(pass);
    totals->round_into(stats, groups.count);
  }

  void sum_strip(Pass pass, Index first, Index end, const Stretch& lanes) {
    for (; first < end; first += tuning::positions_per_total) {
      sum_positions(pass, first, lesser(first + tuning::positions_per_total, end), lanes);
      if (pass == Pass::measure) {
        call.kernels.add_channels(*totals, lanes, channels, sums, nullptr);
      } else {
        call.kernels.add_channels(*totals, lanes, channels, sums, stats.strip[coefficient::factor]);
        totals->add_to_parameters(call, slab, origin, call.plan.channels, lanes, sums);
      }
    }
  }

  // Chunks of positions, wherever the operands' strides cut them.
  void sum_positions(Pass pass, Index first, Index end, const Stretch& lanes) {
    const auto kernel =
        pass == Pass::measure ? call.kernels.sum_across[0] : call.kernels.sum_channels;
    const Index second_chunk = first + tuning::sum_depth;
    while (first < end) {
      const Window all = window_of(first, end, lanes);
      const void* const in_place = this->placed(all, pass);
      for (Index line = 0, count = 0; line < all.lines; line += count, first += count) {
        count = lesser(all.lines - line, tuning::sum_depth - first % tuning::sum_depth);
        const bool is_later = first >= second_chunk;
        Branch<Real> leaf{line, count, 1, lanes.count, 0, sums[is_later ? term::all : 0]};
        leaf.ahead = ahead(lanes, line), leaf.request_pitch = requests_in_order() ? 0 : pitch;
        leaf.continues = first % tuning::sum_depth != 0;
        leaf.finished =
            is_later && ((first + count) % tuning::sum_depth == 0 || first + count == end);
        this->sum_leaf(kernel, pass, all, in_place, leaf, stats);
      }
    }
  }

  // A band without gaps comes up to a fifth sooner in the order of memory (Zen 3).
  bool requests_in_order() const {
    return call.job.traffic.prefetches_strips && pitch == groups.count * channels;
  }
  Index positions_ahead(const Stretch& lanes) const {
    const Index soonest = tuning::prefetch_bytes / Index{sizeof(Real)} / lanes.count;
    return lanes.count < groups.count * channels ? band
                                                 : greater<Index>(tuning::sum_depth, soonest);
  }
  // From the start of a strip to what its `line` requests first.
  Index ahead(const Stretch& lanes, Index line) const {
    if (!call.job.traffic.prefetches_strips) return tuning::near_request_elements;
    const Index later = positions_ahead(lanes);
    const Index sooner = lanes.first * (later - 1) + line * (lanes.count - pitch);
    return later * pitch + (requests_in_order() ? sooner : 0);
  }

  // Before the first output reaches a cache line, unless it streams without that.
  Index channels_before_line() const {
    const Index all = groups.count * channels;
    if (all < tuning::aligned_store_width) return 0;
    const int k = call.operands.first_output();
    const OperandInfo& info = call.operands.of[k];
    const Operand output = operand_of(info.at(origin.of[k]), lines().stride[k]);
    if (info.streams() && all <= most_lanes_in_strip &&
        has_no_seams(output, all, info.element_bytes))
      return 0;
    return bytes_before_line(output.data) / info.element_bytes;
  }

  // A batch that is read again from the L3 would leave memory idle. If its output streams whole
  // lines, it then requests the next, which saves up to a fifth (Zen 5). Returns how far that lies,
  // or 0.
  Index to_next_batch() const {
    const Job<Real>& whole = call.job;
    const Index bytes = groups.count * whole.width * call.operands.of[0].element_bytes;
    if (!whole.traffic.streams || !whole.traffic.is_near || whole.traffic.has_threads ||
        groups.first + groups.count == whole.groups.count || channels_before_line() > 0 ||
        bytes * (whole.backward ? 2 : 1) >= cache_sizes().usable() * 1024)
      return 0;
    const Loop& neighbours = call.plan.neighbours;
    const Index first = this->place_in_run();
    if (first + groups.count < neighbours.extent) return groups.count * neighbours.stride[0];
    return call.plan.outer.innermost().stride[0] - first * neighbours.stride[0];
  }

  void write() { totals->has_added = false, next_batch = to_next_batch(), in_strips(Pass::write); }

  void write_strip(Index first, Index end, const Stretch& lanes) {
    Tile tile = whole_rows(groups, 0, ahead(lanes, 0));
    if (next_batch != 0) tile.farther = next_batch - positions_ahead(lanes) * pitch;
    tile.requests_in_order = requests_in_order();
    while (first < end) {
      const Window window = window_of(first, end, lanes);
      stage.write(call.kernels.write_channels, window, tile, stats);
      first += window.lines;
    }
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/channels.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Repeats each group's `wanted` coefficients over its channels, and the last to the end of a block.
template <class Real>
void spread(Stats<Real>& stats, Index channels, const Stretch& lanes, unsigned wanted) {
  using V = Vector<Real>;
  const Index first = lanes.first / channels, count = lanes.count;
  const StripRows<Real> rows = stats.strip;
  stats.strip.are_split = false;
  for (int which = 0; which < coefficient::all; ++which) {
    if ((wanted >> which & 1U) == 0) continue;
    const Real* value = stats.of[which] + first;
    Real* const row = rows[which];
    Index lane = 0, end = (first + 1) * channels - lanes.first;
    for (; channels <= V::lanes && end < count; lane = end, end += channels)
      V::broadcast(*value++).store(row + lane);
    for (; lane < count; lane = end, end += channels) {
      V all = V::broadcast(*value++);
      const Index last = end < count ? end : round_up(count, Block<Real>::lanes);
      do all.store(row + lane);
      while ((lane += V::lanes) < last);
    }
  }
}

// Sums each channel without its weight. A first chunk leaves that in the place of its factor.
template <class Inputs, bool Strided, class Real>
void sum_channels(const void* pipeline, const Branch<Real>& branch, Stats<Real>& stats) {
  const Inputs& in = *static_cast<const Inputs*>(pipeline);
  const Unweighted<Inputs> tensors{in.source, in.dy, {}};
  sum_across<SumGradients<Real, true, Unweighted<Inputs>>, Strided>(&tensors, branch, stats);
  for (Index i = 0; branch.finished == 0 && i < branch.lanes; i += Block<Real>::lanes) {
    weight_at(in.weight, At<Real, Mode::any, false, int>{i, lanes_in<Real>(branch.lanes - i)})
        .store(stats.strip[coefficient::factor] + i);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
