// The traversal across a strip of neighbouring groups, for a normalized axis that is not the
// contiguous one. Each lane is a group, so nothing is transposed and no sum crosses lanes.
#pragma once

#include "normkit/detail/plan/tiles.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

template <class Real> Index strip_groups(const Plan& plan) {
  return GroupBatch<Real>::capacity / plan.channels.extent;
}

template <class Real, bool Backward> class Across {
 public:
  Across(const Work<Real>& work, const Slab<Real>& slab)
      : tiles_(work, slab),
        work_(work),
        channels_(static_cast<int>(work.plan.channels.extent)),
        lines_(work.plan.geometry.width / channels_) {}

  // `count` consecutive neighbours, from `origin` on.
  template <Sink> void run(Offsets origin, Index count) {
    const Job<Real>& job = work_.job;
    const Plan& plan = work_.plan;
    const Index strip = strip_groups<Real>(plan);
    for (; count > 0; count -= strip, origin.advance(plan.neighbours, strip)) {
      const GroupRange range{origin.of[role::group], plan.neighbours.stride[role::group],
                             static_cast<int>(lesser(strip, count))};
      window_ = {origin,         &plan.elements,         0, 0, 0, &plan.neighbours,
                 &plan.channels, range.count * channels_};
      work_.kernels.open(job, groups_, range);
      if (job.measures) measure();
      conclude(job, groups_, range, {&remeasure, this});
      if (!job.writes) continue;
      const GroupBatch<Real>& lanes = by_lane();
      tiles_.tile.ahead = channels_ > 1 ? lines_ahead() : strip * plan.neighbours.stride[role::x];
      for (Index line = 0; line < lines_; line += tuning::lanes) {
        tiles_.write(work_.kernels.write_across, window_at(line, 1), lanes);
      }
    }
  }

 private:
  static constexpr int tree_levels = 4;

  const Window& window_at(Index first_line, Index line_step) {
    window_.first_line = first_line;
    window_.line_step = line_step;
    window_.lines =
        static_cast<int>(lesser<Index>(tuning::lanes, divide_up(lines_ - first_line, line_step)));
    return window_;
  }

  // The groups' coefficients, repeated for each of their channels.
  NORMKIT_NOINLINE const GroupBatch<Real>& by_lane() {
    if (channels_ == 1) return groups_;
    for (int k = 0; k < GroupBatch<Real>::coefficients; ++k) {
      Real* lane = channel_groups_.of[k];
      for (int group = 0; group < window_.lanes / channels_; ++group) {
        for (int channel = 0; channel < channels_; ++channel) *lane++ = groups_.of[k][group];
      }
    }
    return channel_groups_;
  }

  void add(Totals<Real>& to, const Totals<Real>& from) const {
    for (int k = 0; k < term::count; ++k) {
      if (uses_term(work_.job, k)) work_.kernels.add_lines(to.of[k], from.of[k], window_.lanes);
    }
  }

  Index lines_ahead() const {
    return 2 * tuning::lanes * work_.plan.elements.innermost().stride[role::x];
  }

  // Follows the order of a row: first the elements that each lane of a block would sum, then the
  // tree over those lanes, whose unfinished nodes wait on a stack.
  void measure_groups(const GroupBatch<Real>& lanes) {
    tiles_.tile.ahead = work_.plan.elements.innermost().stride[role::x];  // the next lane's lines
    int pending = 0;
    for (int lane = 0; lane < lesser<Index>(tuning::lanes, lines_); ++lane) {
      for (Index start = 0; start < lines_; start += tuning::chunk) {
        // A lane that the last chunk does not reach still carries its zero, as it does in a row.
        tiles_.tile.lines = 0;
        if (start + lane < lines_) tiles_.stage_inputs(window_at(start + lane, tuning::lanes));
        work_.kernels.measure_across(work_.job, tiles_.tile, lanes, tree_[pending], errors_, start);
      }
      for (int done = lane; (done & 1) != 0; done >>= 1, --pending) {
        add(tree_[pending - 1], tree_[pending]);
      }
      ++pending;
    }
    for (; pending > 1; --pending) add(tree_[pending - 2], tree_[pending - 1]);
  }

  // Short channels have an order of their own, which is that of memory: a tile is one chunk.
  void measure_channels(const GroupBatch<Real>& lanes) {
    tiles_.tile.ahead = lines_ahead();
    for (Index line = 0; line < lines_; line += tuning::lanes) {
      tiles_.stage_inputs(window_at(line, 1));
      work_.kernels.measure_across(work_.job, tiles_.tile, lanes, tree_[0], errors_,
                                   line * tuning::lanes);
    }
  }

  NORMKIT_NOINLINE void measure() {
    channels_ > 1 ? measure_channels(by_lane()) : measure_groups(groups_);
    for (int k = 0; k < term::count; ++k) {
      if (!uses_term(work_.job, k)) continue;
      const Real* lane = tree_[0].of[k];
      std::memcpy(groups_.sum[k], lane, sizeof groups_.sum[k]);
      for (int group = 0; channels_ > 1 && group < window_.lanes / channels_; ++group) {
        double sum = 0;
        for (int channel = 0; channel < channels_; ++channel)
          sum = pinned(sum + as_double(*lane++));
        groups_.sum[k][group] = static_cast<Real>(sum);
      }
    }
  }
  static void remeasure(void* self) { static_cast<Across*>(self)->measure(); }

  Tiles<Real, Backward> tiles_;
  GroupBatch<Real> groups_;
  GroupBatch<Real> channel_groups_;
  Totals<Real> tree_[tree_levels + 1];
  Totals<Real> errors_;
  const Work<Real>& work_;
  Window window_;
  int channels_;
  Index lines_;
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
