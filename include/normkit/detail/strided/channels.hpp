// The traversal of a GroupNorm whose channels are last. Each lane is a channel, and each line a
// position. The sums have an order of their own: each channel over some positions of a band, and
// then those sums in double, channel by channel.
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
  static constexpr Index node = Branch<Real>::node;

  struct Room {
    Stats<Real> stats;
    Real sums[2 * std::size_t{node}];  // of the chunks so far, and of one that is cut
    ChannelSums<Real> totals;
  };

  Room& room = *static_cast<Room*>(stage.set_aside(sizeof(Room)));
  Stats<Real>& channel_stats = room.stats;
  const Index channels = call.plan.channels.extent;
  const Index band_lines =
      greater(tuning::fewest_band_lines,
              power_of_two_up_to(tuning::band_elements / (call.plan.neighbours.extent * channels)));
  const Index pitch = lines().stride[0];
  double* const slab;

  ChannelsLast(const PlannedCall<Real>& whole, double* totals) : Base(whole, totals), slab(totals) {
    strip.depth = 2, strip.loop[0] = whole.plan.neighbours, strip.loop[1] = whole.plan.channels;
    stage.follow(strip);
    stage.leave_out_summed();
    room.totals.has_added = false;
    channel_stats.are_plain = false;
  }

  void run(const Offsets& first, Index count) {
    const Index most = stats.capacity;
    const Index reread = power_of_two_up_to(lesser(tuning::reread_elements / call.job.width, most));
    const bool pays = reread * channels >= tuning::fewest_reread_channels;
    this->in_batches(*this, first, count, pays ? reread : most);
  }

  // Takes each strip of each band through a pass, with its groups' coefficients in `channel_stats`.
  NORMKIT_NOINLINE void in_strips(Pass pass) {
    const bool writes = pass == Pass::write;
    unsigned wanted = pass == Pass::measure ? of_d
                      : !call.job.backward  ? of_n
                      : !writes             ? of_n | 1U << coefficient::gain
                                            : ~0U;
    // What plain groups share stays from a reset, unless the room has since held a buffer.
    if (call.kernels.phases > 0 || !channel_stats.are_plain)
      call.kernels.reset(channel_stats, stats.capacity);
    channel_stats.are_plain = stats.are_plain;
    if (stats.are_plain) wanted &= ~of_doubts;
    const Index positions = call.job.width / channels, all = groups.count * channels;
    const Index head = writes ? channels_before_line() : 0;
    const bool is_free = writes && !call.job.traffic.prefetches_strips;
    const Index band = (is_free ? tuning::bands_in_cache : 1) * band_lines;
    for (Index first = 0; first < positions; first += band) {
      for (Stretch lanes{0, 0}; lanes.first < all; lanes.first += lanes.count) {
        lanes.count = lesser<Index>(lanes.first < head ? head : stats.capacity, all - lanes.first);
        if (wanted != 0) call.kernels.spread(stats, channels, lanes, wanted, channel_stats);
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

  void sum(Pass pass) { room.totals.sum(*this, pass); }

  NORMKIT_NOINLINE void sum_by_channels(Pass pass) {
    room.totals.clear(groups.count);
    in_strips(pass);
    room.totals.round_into(stats, groups.count);
  }

  void sum_strip(Pass pass, Index first, Index end, const Stretch& lanes) {
    for (; first < end; first += tuning::positions_per_total) {
      sum_positions(pass, first, lesser(first + tuning::positions_per_total, end), lanes);
      if (pass == Pass::measure) {
        room.totals.add(lanes, channels, room.sums, none);
      } else {
        room.totals.add(lanes, channels, room.sums, channel_stats.of[coefficient::factor]);
        room.totals.add_to_parameters(call, slab, origin, call.plan.channels, lanes, room.sums);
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
        Branch<Real> leaf{line, count, 1, lanes.count, 0, room.sums + (is_later ? node : 0)};
        leaf.ahead = ahead(lanes, line), leaf.request_pitch = requests_in_order() ? 0 : pitch;
        leaf.continues = first % tuning::sum_depth != 0;
        leaf.finished =
            is_later && ((first + count) % tuning::sum_depth == 0 || first + count == end);
        this->sum_leaf(kernel, pass, all, in_place, leaf, channel_stats);
      }
    }
  }

  // A band without gaps comes up to a fifth sooner in the order of memory (Zen 3).
  bool requests_in_order() const {
    return call.job.traffic.prefetches_strips && pitch == groups.count * channels;
  }
  // From the start of a strip to what its `line` requests first.
  Index ahead(const Stretch& lanes, Index line) const {
    if (!call.job.traffic.prefetches_strips) return tuning::near_request_elements;
    const Index sooner = lanes.first * (band_lines - 1) + line * (lanes.count - pitch);
    return band_lines * pitch + (requests_in_order() ? sooner : 0);
  }

  // Before the first output reaches a cache line.
  Index channels_before_line() const {
    if (groups.count * channels < tuning::aligned_store_width) return 0;
    for (int k = 0; k < call.operands.count; ++k) {
      const OperandInfo& info = call.operands.of[k];
      if (!info.written || info.shape != Shape::like_x) continue;
      const auto bytes = (0 - address_of(info.at(origin.of[k]))) % tuning::cache_line;
      return static_cast<Index>(bytes) / info.element_bytes;
    }
    return 0;
  }

  void write() { room.totals.has_added = false, in_strips(Pass::write); }

  void write_strip(Index first, Index end, const Stretch& lanes) {
    Tile tile = whole_rows(groups, 0, ahead(lanes, 0));
    tile.requests_in_order = requests_in_order();
    while (first < end) {
      const Window window = window_of(first, end, lanes);
      stage.write(call.kernels.write_channels, window, tile, channel_stats);
      first += window.lines;
    }
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/channels.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Repeats each group's `wanted` coefficients. A vector may run on into the next kind, so the start
// of any other is written too: those that plain groups share must stay as they are.
template <class Real> void spread(const Stats<Real>& stats, Index channels, const Stretch& lanes,
                                  unsigned wanted, Stats<Real>& to) {
  const Index first = lanes.first / channels, count = lanes.count;
  to.are_split = false;
  for (int which = 0; which < coefficient::all; ++which) {
    const Real* value = stats.of[which] + first;
    if ((wanted >> which & 1U) == 0) {
      Vector<Real>::broadcast(*value).store(to.of[which]);
      continue;
    }
    for (Index lane = 0, end = (first + 1) * channels - lanes.first; lane < count;
         lane = end, end += channels) {
      auto all = Vector<Real>::broadcast(*value++);
      do all.store(to.of[which] + lane);
      while ((lane += all.lanes) < lesser(end, count));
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
        .store(stats.of[coefficient::factor] + i);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
