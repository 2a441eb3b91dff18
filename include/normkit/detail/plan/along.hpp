// The traversal along one group at a time: groups in several runs, such as GroupNorm's on NCHW, and
// scattered layouts.
#pragma once

#include "normkit/detail/plan/tiles.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

template <class Real, bool Backward> class Along {
 public:
  Along(const Work<Real>& work, const Slab<Real>& slab)
      : tiles_(work, slab), work_(work), measured_(work.plan.elements) {
    // The tensors that measuring leaves out cannot break its runs.
    for (int level = 0; level < measured_.depth; ++level) {
      for (int which = role::addend; which < role::tensors; ++which) {
        if (which != role::weight || !Backward) measured_.loop[level].stride[which] = 0;
      }
    }
    merge_loops(measured_);
    const Nest& elements = work.plan.elements;
    runs_.depth = 1;
    runs_.loop[0] = elements.depth > 1 ? elements.loop[elements.depth - 2] : Loop{1, {}};
  }

  // `count` consecutive neighbours, from `origin` on.
  template <Sink To> void run(Offsets origin, Index count) {
    const Job<Real>& job = work_.job;
    const Loop& neighbours = work_.plan.neighbours;
    for (; count > 0; --count, origin.advance(neighbours, 1)) {
      origin_ = origin;
      const GroupRange range{origin.of[role::group], 1, 1};
      work_.kernels.open(job, groups_, range);
      if (job.measures) measure();
      conclude(job, groups_, range, {&remeasure, this});
      if (!job.writes) continue;
      if constexpr (To == Sink::plain) {
        write();
      } else {
        write_quantized<To>();
      }
    }
  }

 private:
  static constexpr int capacity = Stage<Real>::capacity;

  // Up to `most` elements from the given position in the group, ending at the latest with its run.
  NORMKIT_NOINLINE Window window_at(const Nest& elements, Index position, Index most) const {
    static constexpr Loop no_channels{1, {}};
    const Loop& run = elements.innermost();
    const Index within = elements.depth == 1 ? position : position % run.extent;
    const auto lanes = static_cast<int>(lesser(most, run.extent - within));
    Window window{origin_, nullptr, 0, 0, 1, &run, &no_channels, lanes};
    elements.advance(window.origin, position, elements.depth);
    return window;
  }

  // Whole chunks are read where they lie. One that crosses the end of a run is pieced together.
  NORMKIT_NOINLINE void measure() {
    const Index width = work_.plan.geometry.width;
    tiles_.tile.ahead = 0;
    for (Index position = 0; position < width; position += tiles_.tile.lanes) {
      Window window = window_at(measured_, position, capacity);
      if (window.lanes >= tuning::chunk || position + window.lanes == width) {
        if (position + window.lanes < width) window.lanes -= window.lanes % int{tuning::chunk};
        tiles_.stage_inputs(window);
      } else {
        const Index length = lesser(tuning::chunk, width - position);
        for (int at = 0; at < length; at += window.lanes) {
          window = window_at(measured_, position + at, length - at);
          tiles_.append_inputs(window, at);
        }
        tiles_.combine();
      }
      work_.kernels.measure_along(work_.job, tiles_.tile, groups_, totals_, errors_, position);
    }
    for (int k = 0; k < term::count; ++k) {
      if (uses_term(work_.job, k)) work_.kernels.sum_blocks(totals_.of[k], 1, groups_.sum[k]);
    }
  }
  static void remeasure(void* self) { static_cast<Along*>(self)->measure(); }

  void write() {
    // The sums of a parameter that repeats along the run stay in fp32 for this long.
    constexpr Index most = Backward ? tuning::chunk : capacity;
    const Nest& elements = work_.plan.elements;
    const Index run = elements.innermost().extent;
    const Index runs = runs_.loop[0].extent;
    const auto most_lines = lesser<Index>(tuning::lanes, capacity / padded_lanes(run));
    tiles_.tile.ahead = work_.plan.neighbours.stride[role::x];
    for (Index position = 0; position < work_.plan.geometry.width;) {
      Window window = window_at(elements, position, most);
      if (window.lanes == run) {  // short runs share a tile
        window.line_loops = &runs_;
        window.line_step = 1;
        window.lines = static_cast<int>(lesser(most_lines, runs - position / run % runs));
      }
      tiles_.write(work_.kernels.write_along, window, groups_);
      position += Index{window.lines} * window.lanes;
    }
  }

  // A row too wide to stash is normalized twice for int8: first only to find its peak.
  template <Sink To> void write_quantized() {
    const Index width = work_.plan.geometry.width;
    const Index group = origin_.of[role::group];
    float peak = 0;
    for (int pass = To == Sink::int8 ? 0 : 1; pass < 2; ++pass) {
      for (Index position = 0; position < width; position += capacity) {
        const Window window = window_at(work_.plan.elements, position, capacity);
        tiles_.write(work_.kernels.write_along, window, groups_, true, pass == 1);
        float y[std::size_t{capacity}];
        for (int i = 0; i < window.lanes; ++i) y[i] = static_cast<float>(tiles_.x_buffer.values[i]);
        if (pass == 0) {
          peak = work_.kernels.peak(y, window.lanes, peak);
        } else if constexpr (To == Sink::int8) {
          char bytes[std::size_t{capacity}];
          static_cast<Real*>(work_.job.packed)[group] =
              static_cast<Real>(work_.kernels.quantize(y, window.lanes, peak, bytes));
          copy_elements(bytes, 1, work_.call.data(role::out) + window.origin.of[role::out],
                        window.step(role::out), window.lanes, 1);
        } else {
          const Index block = (group * width + position) / q8_0_values;
          work_.kernels.quantize(y, window.lanes, 0,
                                 static_cast<char*>(work_.job.packed) + block * q8_0_bytes);
        }
      }
    }
  }

  Tiles<Real, Backward> tiles_;
  GroupBatch<Real> groups_;
  Totals<Real> totals_;
  Totals<Real> errors_;
  const Work<Real>& work_;
  Nest measured_;
  Nest runs_;  // the loop around the innermost one
  Offsets origin_;
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
