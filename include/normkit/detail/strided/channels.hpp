// The traversal of a GroupNorm whose channels are last. Each lane is a channel, and each line a
// position. The sums have an order of their own: each channel over some positions of a band, and
// then those sums in double, channel by channel.
#ifndef NORMKIT_STRIDED_CHANNELS
#define NORMKIT_STRIDED_CHANNELS
#include "normkit/detail/strided/across.hpp"
#include "normkit/detail/strided/group_totals.hpp"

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
    GroupTotals<Stats<Real>::capacity> totals;
  };

  Room& room = *static_cast<Room*>(stage.set_aside(sizeof(Room)));
  Stats<Real>& channel_stats = room.stats;
  const Index channels = call.plan.channels.extent;
  const Index band_lines =
      greater(tuning::fewest_band_lines,
              power_of_two_up_to(tuning::band_elements / (call.plan.neighbours.extent * channels)));
  // From an element to the one that it requests.
  const Index ahead = call.job.traffic.prefetches_strips ? band_lines * lines().stride[0]
                                                         : tuning::near_request_elements;

  ChannelsLast(const PlannedCall<Real>& whole, double* slab) : Base(whole, slab) {
    strip.depth = 2, strip.loop[0] = whole.plan.neighbours, strip.loop[1] = whole.plan.channels;
    stage.follow(strip);
    channel_stats.are_plain = false;
  }

  void run(const Offsets& first, Index count) {
    const Index most = stats.capacity;
    const Index reread = power_of_two_up_to(lesser(tuning::reread_elements / call.job.width, most));
    const bool pays = reread * channels >= tuning::fewest_reread_channels;
    this->in_batches(*this, first, count, pays ? reread : most);
  }

  // Visits each strip of each band, with its groups' `wanted` coefficients in `channel_stats`.
  template <class Visit>
  void in_strips(unsigned wanted, Index band, Index head, const Visit& visit) {
    // What plain groups share stays from a reset, unless the room has since held a buffer.
    if (call.kernels.phases > 0 || !channel_stats.are_plain)
      call.kernels.reset(channel_stats, stats.capacity);
    channel_stats.are_plain = stats.are_plain;
    if (stats.are_plain) wanted &= ~of_doubts;
    const Index positions = call.job.width / channels, all = groups.count * channels;
    for (Index first = 0; first < positions; first += band) {
      for (Stretch lanes{0, 0}; lanes.first < all; lanes.first += lanes.count) {
        lanes.count = lesser<Index>(lanes.first < head ? head : stats.capacity, all - lanes.first);
        if (wanted != 0) call.kernels.spread(stats, channels, lanes, wanted, channel_stats);
        visit(first, lesser(first + band, positions), lanes);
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

  NORMKIT_NOINLINE void sum(Pass pass) {
    room.totals.clear(groups.count);
    const unsigned wanted = pass == Pass::measure ? of_d : of_n | 1U << coefficient::gain;
    in_strips(wanted, band_lines, 0, [&](Index first, Index end, const Stretch& lanes) {
      for (; first < end; first += tuning::positions_per_total) {
        sum_positions(pass, first, lesser(first + tuning::positions_per_total, end), lanes);
        room.totals.add(lanes.first, lanes.count, channels, [&](Index lane, int which) {
          return as_double(room.sums[which * stats.capacity + lane]);
        });
      }
    });
    room.totals.round_into(stats, groups.count);
  }

  // Chunks of positions, wherever the operands' strides cut them.
  void sum_positions(Pass pass, Index first, Index end, const Stretch& lanes) {
    const Index second_chunk = first + tuning::sum_depth;
    while (first < end) {
      const Window all = window_of(first, end, lanes);
      const void* const in_place = this->placed(all, pass);
      for (Index line = 0, count = 0; line < all.lines; line += count, first += count) {
        count = lesser(all.lines - line, tuning::sum_depth - first % tuning::sum_depth);
        const bool is_later = first >= second_chunk;
        Branch<Real> leaf{line, count, 1, lanes.count, 0, room.sums + (is_later ? node : 0)};
        aim_requests(leaf, lanes);
        leaf.continues = first % tuning::sum_depth != 0;
        leaf.finished =
            is_later && ((first + count) % tuning::sum_depth == 0 || first + count == end);
        this->sum_leaf(pass, all, in_place, leaf, channel_stats);
      }
    }
  }

  // A band without gaps comes up to a fifth sooner in the order of memory (Zen 3).
  void aim_requests(Branch<Real>& leaf, const Stretch& lanes) const {
    const Index pitch = lines().stride[0];
    if (call.job.traffic.prefetches_strips && pitch == groups.count * channels) {
      leaf.ahead = ahead + lanes.first * (band_lines - 1) + leaf.first * (lanes.count - pitch);
    } else {
      leaf.ahead = ahead, leaf.request_pitch = pitch;
    }
  }

  // The channels before the first output reaches a cache line.
  Index head() const {
    if (groups.count * channels < tuning::aligned_store_width) return 0;
    for (int k = 0; k < call.operands.count; ++k) {
      const OperandInfo& info = call.operands.of[k];
      if (!info.written || info.shape != Shape::like_x) continue;
      const auto bytes = (0 - address_of(info.at(origin.of[k]))) % tuning::cache_line;
      return static_cast<Index>(bytes) / info.element_bytes;
    }
    return 0;
  }

  void write() {
    const unsigned wanted = call.job.backward ? ~0U : of_n;
    // Bands order the sums of a backward's gradients too.
    const bool is_free = !call.job.backward && !call.job.traffic.prefetches_strips;
    const Tile tile = whole_rows(groups, 0, ahead);
    in_strips(wanted, is_free ? tuning::bands_in_cache * band_lines : band_lines, head(),
              [&](Index first, Index end, const Stretch& lanes) {
                while (first < end) {
                  const Window window = window_of(first, end, lanes);
                  stage.write(call.kernels.write_across, window, tile, channel_stats);
                  first += window.lines;
                }
              });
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

// One block of several lines, which have the same parameters.
template <class Groups> struct Column {
  const Groups& groups;
  Index lines, ahead;
};

template <class P, class Groups, class A, class... Blocks>
NORMKIT_HOT void write_column(const P& p, const Column<Groups>& column, A at,
                              Blocks&... parameters) {
  P line = p;
  Index left = column.lines;
  const Index requested = opaque(at.i + column.ahead);
  do {
    request<A::B::lanes>(line, requested);
    write_block(line, column.groups, at, parameters...);
    move_on<false>(line, 1);
  } while (--left > 0);
}
template <class P, class Groups, class A, class B>
NORMKIT_HOT void write_block(const P& p, const Column<Groups>& column, A at, const B& weight,
                             const B& bias) {
  write_column(p, column, at, weight, bias);
}
template <class P, class Groups, class A, class B>
NORMKIT_HOT void write_block(const P& p, const Column<Groups>& column, A at, const B& weight,
                             B& dweight, B& dbias) {
  write_column(p, column, at, weight, dweight, dbias);
}

// Lines whose parameters differ go singly.
template <bool Plain, class P, class Real, bool Split, class Count>
NORMKIT_HOT void write_lines(P p, Index lines, Index ahead, const Stats<Real>& stats,
                             At<Real, Mode::any, Split, Count> at) {
  BlockOfGroups<Real, Split> block(stats, at.i);
  PlainIf<Plain, decltype(block)> groups{block};
  const Column<decltype(groups)> column{groups, Plain || has_fixed_parameters(p) ? lines : 1,
                                        ahead};
  for (;; move_on(p, 1)) {
    write(p, column, at);
    lines -= column.lines;
    if (lines == 0) return;
  }
}

// Goes down a few lines before it goes on to their next block.
template <class P, class Real>
void write_columns(const void* pipeline, const Tile& given, Stats<Real>& stats) {
  constexpr Index lanes = Block<Real>::lanes;
  constexpr bool split = may_split<P> && !P::backward;
  using InWhole = At<Real, Mode::any, split>;
  const Tile tile = given;
  P top = *static_cast<const P*>(pipeline);
  const bool is_usual = stats.are_plain && has_fixed_parameters(top);
  for (Index first = 0; first < tile.lines;
       first += tuning::column_lines, move_on(top, tuning::column_lines)) {
    const Index lines = lesser(tile.lines - first, tuning::column_lines);
    Index i = 0;
    if constexpr (P::strided) {
      for (; is_usual && i + lanes <= tile.lanes; i += lanes)
        write_lines<true>(top, lines, tile.ahead, stats, InWhole{i, {}, true});
    }
    for (; i < tile.lanes; i += lanes) {
      if (NORMKIT_LIKELY(i + lanes <= tile.lanes)) {
        write_lines<false>(top, lines, tile.ahead, stats, InWhole{i, {}, true});
      } else {
        write_lines<false>(top, lines, tile.ahead, stats,
                           At<Real, Mode::any, split, int>{i, static_cast<int>(tile.lanes - i)});
      }
    }
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
