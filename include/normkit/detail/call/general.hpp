// The way of every call but a dense forward.
#pragma once

#include "normkit/detail/call/checks.hpp"
#include "normkit/detail/call/options.hpp"
#include "normkit/detail/call/overlap.hpp"
#include "normkit/detail/run/dispatch.hpp"
#include "normkit/detail/run/planned.hpp"
#include "normkit/detail/run/traffic.hpp"

NORMKIT_BEGIN_DETAIL
// All that the rest needs to know of a pipeline's type, after the ops' own checks.
template <class P>
NORMKIT_NOINLINE const Kernels<typename P::Real>& describe(void* pipeline, const Geometry& geometry,
                                                           Operands& operands) {
  static_assert(operands_in<P> <= most_in_pipeline && sizeof(P) <= PipelineCopy::most_bytes,
                "normkit: a call has too many steps: it can take 18 tensors, statistics aside.");
  P& p = *static_cast<P*>(pipeline);
  p.check(geometry);
  operands.pipeline = &p, operands.pipeline_bytes = sizeof p, operands.key_operand = &p.key();
  p.visit(operands);
  return kernels_for_this_cpu<P>();
}

template <class Real> using Describe = const Kernels<Real>& (*)(void*, const Geometry&, Operands&);

// The list of operands leaves the stack before a dense call's kernel runs.
template <int Most, class Real>
NORMKIT_NOINLINE Traffic dense_traffic(Describe<Real> list, void* p, const char* who,
                                       const Layout& x, int first, bool has_threads) {
  const Geometry geometry = geometry_of(who, x, first, x.rank - 1);
  OperandInfo room[std::size_t{Most}];
  Operands operands(room);
  list(p, geometry, operands);
  return choose_traffic(operands, geometry, false, has_threads);
}

// From row to row of a layout that would be dense but for equal gaps between its rows, or else 0.
inline Index pitch_with_gaps(const Layout& layout, Index width) {
  Index pitch = 0, next = 1;
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    const Index extent = layout.extent[axis], stride = layout.stride[axis];
    if (extent == 1) continue;
    if (pitch == 0 && next == width && stride >= width) pitch = next = stride;
    if (stride != next) return 0;
    next *= extent;
  }
  return pitch;
}

// Evenly spaced rows of the usual shapes need no plan, unless a gradient needs totals or gaps bear
// on a large call's traffic. If so, this sets their pitches.
inline bool make_rows(const Operands& operands, const Geometry& geometry) {
  const Index size = geometry.x->size;
  if (geometry.channel_groups > 0 || geometry.last != geometry.x->rank - 1 || size == 0)
    return false;
  for (const OperandInfo& info : operands) {
    if (info.shape == Shape::table || (info.summed && !can_sum_in_place(info, geometry)))
      return false;
    const bool is_like_x = may_be_like_x(info.shape) && info.layout->size == size;
    Index pitch = geometry.width;
    if (!info.layout->dense) {
      pitch =
          is_like_x && size < tuning::cached_elements ? pitch_with_gaps(*info.layout, pitch) : 0;
      if (pitch == 0) return false;
    }
    if (may_be_like_x(info.shape)) info.in(operands.pipeline).pitch = is_like_x ? pitch : 0;
  }
  return true;
}

template <class Real> NORMKIT_NOINLINE void run_any(Describe<Real> list, void* p, const Layout& x,
                                                    Family family, const Settings& settings,
                                                    Extras<Real>& extras, Index stopped) {
  const bool backward = extras.backward;
  const Geometry geometry = checked_geometry(family, backward, settings, x);
  OperandInfo room[most_operands];
  Operands operands(room);
  const Kernels<Real>& kernels = list(p, geometry, operands);
  extras.list(operands);
  bool are_usual = false;
  // A product has checked its arguments, and its panel is no whole y.
  if (extras.only.count == 0)
    are_usual = check_shapes(operands, geometry), check_overlaps(geometry.who, operands);
  if (backward && extras.executor.shares > 0) check_no_parameter_gradient(geometry.who, operands);
  Job<Real> job = extras.job(family, settings, geometry);
  const bool sums = operands.totals > 0;
  const bool needs_no_plan = are_usual && stopped < 0 && kernels.rows != nullptr &&
                             (backward || kernels.row_widths.include(geometry.width)) &&
                             extras.shard.exchange == nullptr &&
                             (sums || !extras.executor.takes(x.size, backward)) &&
                             extras.executor.shares == 0 && make_rows(operands, geometry);
  if (needs_no_plan && sums) {
    sum_in_place(operands);
  } else if (extras.only.count == 0) {
    job.traffic =
        choose_traffic(operands, geometry, backward, extras.executor.has_threads(x.size, backward));
  }
  if (needs_no_plan) {
    const KernelScope scope(job.traffic.streams);
    stopped = kernels.rows(p, job);
    if (stopped == geometry.groups) return;
  }
  run_planned(operands, geometry, job, kernels, extras.shard, extras.executor, stopped);
}

// Reads the options anew, so that a dense call need not keep them in memory.
template <Family Kind, class P, class... Options>
NORMKIT_NOINLINE void run_general(P& p, const Settings& settings, Index stopped,
                                  const Options&... options) {
  auto extras = detail::extras_of<Kind, P>(options...);
  run_any(&describe<P>, &p, *p.source.x.layout, Kind, settings, extras, stopped);
}
NORMKIT_END_DETAIL
