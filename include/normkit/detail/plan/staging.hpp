// Presents part of a tensor to the tile kernels as contiguous lines: in place where they
// can read it, and otherwise gathered and converted into a buffer.
#pragma once

#include "normkit/detail/plan/loops.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// Where the lines and lanes of one tile lie.
struct Window {
  Offsets origin;
  const Nest* line_loops;  // lines are the iterations first_line, first_line + line_step, ...
  Index first_line;
  Index line_step;
  int lines;
  const Loop* lane_loop;  // lanes are its first iterations, each with all of `channels`
  const Loop* channels;
  int lanes;

  bool has_even_lines() const { return lines == 1 || line_loops->depth == 1; }
  Index pitch(int which) const {
    return lines == 1 ? 0 : line_loops->loop[0].stride[which] * line_step;
  }
  NORMKIT_NOINLINE Index line_offset(int which, int line) const {
    if (line_loops == nullptr) return origin.of[which];
    const Index index = first_line + line * line_step;
    if (line_loops->depth == 1) return origin.of[which] + index * line_loops->loop[0].stride[which];
    Offsets offsets = origin;
    line_loops->advance(offsets, index, line_loops->depth);
    return offsets.of[which];
  }

  // A line is lanes / run_length runs with one step each.
  Index step(int which) const {
    return (channels->extent == 1 ? lane_loop : channels)->stride[which];
  }
  int run_length(int which) const {
    const bool one_run =
        channels->extent == 1 || lane_loop->stride[which] == step(which) * channels->extent;
    return one_run ? lanes : static_cast<int>(channels->extent);
  }
  bool repeats_along_lines(int which) const {
    return step(which) == 0 && run_length(which) == lanes;
  }
};

NORMKIT_NOINLINE inline void copy_elements(const char* from, Index from_step, char* to,
                                           Index to_step, int count, Index bytes) {
  if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, static_cast<std::size_t>(count * bytes));
    return;
  }
  for (Index i = 0; i < count; ++i) {
    const char* const source = from + i * from_step * bytes;
    char* const target = to + i * to_step * bytes;
    // Constant sizes make each of these a single move.
    if (bytes == 4) {
      std::memcpy(target, source, 4);
    } else if (bytes == 2) {
      std::memcpy(target, source, 2);
    } else if (bytes == 8) {
      std::memcpy(target, source, 8);
    } else {
      *target = *source;
    }
  }
}

template <class Real> struct Stage {
  static constexpr int capacity = tuning::lanes * GroupBatch<Real>::capacity;
  struct alignas(tuning::cache_line) Buffer {
    Real values[std::size_t{capacity}];
  };

  const Call& call;
  const Kernels<Real>& kernels;

  char* address(int which, Index offset) const {
    return call.operand[which].data + offset * call.operand[which].element_bytes;
  }

  // `count` elements, `step` apart, to or from contiguous Reals.
  NORMKIT_NOINLINE void read(int which, Index offset, Index step, int count, Real* to) const {
    const char* from = address(which, offset);
    if (kernels.widen[which] == nullptr) {
      return copy_elements(from, step, reinterpret_cast<char*>(to), 1, count, sizeof(Real));
    }
    char gathered[2 * std::size_t{capacity}];
    if (step != 1) copy_elements(from, step, gathered, 1, count, 2);
    kernels.widen[which](step != 1 ? gathered : from, to, count);
  }
  NORMKIT_NOINLINE void write(int which, Index offset, Index step, int count,
                              const Real* from) const {
    char* const to = address(which, offset);
    if (kernels.narrow[which] == nullptr) {
      return copy_elements(reinterpret_cast<const char*>(from), 1, to, step, count, sizeof(Real));
    }
    char narrowed[2 * std::size_t{capacity}];
    kernels.narrow[which](from, step != 1 ? narrowed : to, count);
    if (step != 1) copy_elements(narrowed, 1, to, step, count, 2);
  }

  // The tensor's own memory if the kernels can use it, and otherwise the buffer, not yet filled.
  NORMKIT_NOINLINE Plane<Real> locate(int which, const Window& window, Buffer& buffer) const {
    if (!call.has(which)) return {nullptr, 0, false};
    const bool repeats = which >= role::weight && window.repeats_along_lines(which);
    const bool contiguous = window.step(which) == 1 && window.run_length(which) == window.lanes;
    const bool halves = ((kernels.halves >> which) & 1U) != 0;
    if ((kernels.widen[which] == nullptr || halves) && window.has_even_lines() &&
        (repeats || contiguous)) {
      return {static_cast<Real*>(static_cast<void*>(address(which, window.line_offset(which, 0)))),
              window.pitch(which), repeats, halves};
    }
    const bool one_line =
        window.has_even_lines() && window.pitch(which) == 0 && which >= role::weight;
    return {buffer.values, one_line ? 0 : repeats ? 1 : padded_lanes(window.lanes), repeats};
  }

  NORMKIT_NOINLINE void transfer(int which, const Window& window, const Plane<Real>& plane,
                                 bool writing) const {
    if (plane.repeats && window.has_even_lines()) {
      return read(which, window.line_offset(which, 0), window.pitch(which),
                  plane.pitch == 0 ? 1 : window.lines, plane.data);
    }
    const int lanes = plane.repeats ? 1 : window.lanes;
    const int run = lesser(window.run_length(which), lanes);
    const Index step = window.step(which);
    const Index first = window.line_offset(which, 0);
    const Index pitch = window.pitch(which);
    for (int line = 0; line < (plane.pitch == 0 ? 1 : window.lines); ++line) {
      Index offset =
          window.has_even_lines() ? first + line * pitch : window.line_offset(which, line);
      for (int lane = 0; lane < lanes; lane += run, offset += window.lane_loop->stride[which]) {
        Real* const values = plane.data + line * plane.pitch + lane;
        if (writing) {
          write(which, offset, step, run, values);
        } else {
          read(which, offset, step, run, values);
        }
      }
    }
  }

  Plane<Real> input(int which, const Window& window, Buffer& buffer) const {
    const Plane<Real> plane = locate(which, window, buffer);
    if (plane.data == buffer.values) transfer(which, window, plane, false);
    return plane;
  }
  // Completes an output that `locate` placed in the buffer.
  void flush(int which, const Window& window, const Plane<Real>& plane,
             const Buffer& buffer) const {
    if (plane.data == buffer.values) transfer(which, window, plane, true);
  }
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
