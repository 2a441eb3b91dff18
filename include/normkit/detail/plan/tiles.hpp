// Stages the tensors of one tile for the kernels, and collects what they wrote.
#pragma once

#include "normkit/detail/kernels/rare_paths.hpp"
#include "normkit/detail/plan/staging.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// Everything that a task needs, shared by all tasks of a call.
template <class Real> struct Work {
  const Call& call;
  const Plan& plan;
  const Kernels<Real>& kernels;
  const Job<Real>& job;
};

// One slab's sums for dweight and dbias. They are null for a gradient that is absent, or that a
// single group writes directly.
template <class Real> struct Slab {
  Real* partial[2];
  double* totals[2];
};

template <class Real, bool Backward> class Tiles {
 public:
  using Buffer = typename Stage<Real>::Buffer;

  Tile<Real> tile{};
  Buffer x_buffer;  // also holds a staged y or dx: the kernels work element by element

  Tiles(const Work<Real>& work, const Slab<Real>& slab)
      : work_(work), slab_(slab), stage_{work.call, work.kernels} {}

  // What the measuring kernels read.
  NORMKIT_NOINLINE void stage_inputs(const Window& window) {
    tile.lines = window.lines;
    tile.lanes = window.lanes;
    tile.plane[role::x] = stage_.input(role::x, window, x_buffer);
    if (work_.call.has(role::other)) {
      tile.plane[role::other] = stage_.input(role::other, window, other_buffer_);
    }
    if constexpr (Backward) {
      stage_parameter(role::weight, window, weight_buffer_, one_);
    } else {
      combine();
    }
  }

  // The same for a line that is pieced together from several runs, starting at lane `at`.
  NORMKIT_NOINLINE void append_inputs(const Window& window, int at) {
    tile.lines = 1;
    tile.lanes = at + window.lanes;
    append(role::x, window, x_buffer, at);
    append(role::other, window, other_buffer_, at);
    if constexpr (Backward) {
      tile.plane[role::weight] = {&one_, 0, true};
      append(role::weight, window, weight_buffer_, at);
    }
  }
  void combine() {
    if (work_.kernels.combine == nullptr) return;
    tile.plane[role::side] = {x_buffer.values, padded_lanes(tile.lanes), false};
    work_.kernels.combine(work_.job, tile);
    tile.plane[role::x] = tile.plane[role::side];
  }

  // Runs a writing kernel over the window. With `to_buffer`, y is left in x_buffer, and the stored
  // sum is written only if `keeps_sum` holds.
  NORMKIT_NOINLINE void write(typename Kernels<Real>::Write kernel, const Window& window,
                              const GroupBatch<Real>& groups, bool to_buffer = false,
                              bool keeps_sum = true) {
    stage_inputs(window);
    if constexpr (Backward) {
      tile.plane[role::addend] = stage_.input(role::addend, window, third_buffer_);
      tile.plane[role::side] = stage_.locate(role::side, window, other_buffer_);
      for (int k = 0; k < 2; ++k) open_gradient(k, window);
    } else {
      stage_parameter(role::weight, window, weight_buffer_, one_);
      stage_parameter(role::bias, window, third_buffer_, minus_zero_);
      if (keeps_sum && work_.call.has(role::side)) {
        stage_.flush(role::side, window, tile.plane[role::x], x_buffer);
      }
    }
    tile.plane[role::out] = to_buffer ? Plane<Real>{x_buffer.values, 0, false}
                                      : stage_.locate(role::out, window, x_buffer);
    const Plane<Real>& out = tile.plane[role::out];
    const auto spacing = reinterpret_cast<std::uintptr_t>(out.data) |
                         static_cast<std::uintptr_t>(out.pitch) * sizeof(Real);
    tile.streaming =
        work_.job.stream && out.data != x_buffer.values && spacing % tuning::cache_line == 0;
    kernel(work_.job, tile, groups);
    if (!to_buffer) stage_.flush(role::out, window, tile.plane[role::out], x_buffer);
    if constexpr (Backward) {
      stage_.flush(role::side, window, tile.plane[role::side], other_buffer_);
      for (int k = 0; k < 2; ++k) close_gradient(k, window);
    }
  }

 private:
  void stage_parameter(int which, const Window& window, Buffer& buffer, Real& neutral) {
    tile.plane[which] = work_.call.has(which) ? stage_.input(which, window, buffer)
                                              : Plane<Real>{&neutral, 0, true};
  }

  void append(int which, const Window& window, Buffer& buffer, int at) {
    if (!work_.call.has(which)) return;
    stage_.read(which, window.origin.of[which], window.step(which), window.lanes,
                buffer.values + at);
    tile.plane[which] = {buffer.values, 0, false};
  }

  // A gradient's plane starts as zeros. Lines or lanes that share a total also share their sum.
  void open_gradient(int k, const Window& window) {
    const int which = role::dweight + k;
    if (!work_.call.has(which)) return;
    const bool repeats = window.repeats_along_lines(which);
    const bool one_line = window.has_even_lines() && window.pitch(which) == 0;
    const Index length = repeats ? tuning::lanes : padded_lanes(window.lanes);
    const Index pitch = one_line && !repeats ? 0 : length;
    std::memset(gradient_buffers_[k].values, 0,
                sizeof(Real) * static_cast<std::size_t>(length + pitch * (window.lines - 1)));
    tile.plane[which] = {gradient_buffers_[k].values, pitch, repeats};
    if (slab_.totals[k] == nullptr && work_.job.accumulate)
      stage_.transfer(which, window, tile.plane[which], false);
  }

  void close_gradient(int k, const Window& window) {
    const int which = role::dweight + k;
    if (!work_.call.has(which)) return;
    const Plane<Real>& plane = tile.plane[which];
    if (slab_.totals[k] == nullptr) return stage_.transfer(which, window, plane, true);
    if (plane.repeats) work_.kernels.sum_blocks(plane.data, window.lines, plane.data);
    const int run = window.run_length(which);
    const Index step = window.step(which);
    for (int line = 0; line < (plane.pitch == 0 ? 1 : window.lines); ++line) {
      double* const totals = slab_.totals[k] + window.line_offset(which, line);
      Real* const sums = plane.data + line * plane.pitch;
      if (plane.repeats) {
        *totals = pinned(*totals + as_double(plane.data[line]));
      } else if (step == 1 && run == window.lanes) {
        work_.kernels.move_to_totals(sums, run, totals, 1);
      } else {
        for (int lane = 0; lane < window.lanes; ++lane) {
          double& total = totals[lane / run * window.lane_loop->stride[which] + lane % run * step];
          total = pinned(total + as_double(sums[lane]));
        }
      }
    }
  }

  struct NoBuffers {};

  Buffer other_buffer_;
  Buffer weight_buffer_;
  Buffer third_buffer_;  // the bias or the added gradient
  std::conditional_t<Backward, Buffer[2], NoBuffers> gradient_buffers_;
  const Work<Real>& work_;
  const Slab<Real>& slab_;
  Stage<Real> stage_;
  Real one_ = 1;
  Real minus_zero_ = -pinned(Real{0});
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
