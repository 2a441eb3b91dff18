// The way of every call but a dense forward.
#pragma once

#include "normkit/detail/call/checks.hpp"
#include "normkit/detail/call/options.hpp"
#include "normkit/detail/call/overlap.hpp"
#include "normkit/detail/run/kernels.hpp"
#include "normkit/detail/run/planned.hpp"
#include "normkit/detail/run/traffic.hpp"

NORMKIT_BEGIN_DETAIL
NORMKIT_NOINLINE inline void list_operands(Operands& operands, Walk walk, void* pipeline,
                                           std::size_t bytes, const Operand& key, Index size) {
  if (size >= tuning::cached_elements) operands.traffic = choose_traffic(walk, pipeline, size);
  operands.pipeline = pipeline;
  operands.pipeline_bytes = bytes;
  operands.key_operand = &key;
  walk(pipeline, operands);
}

// All that the rest needs to know of a pipeline's type, after the ops' own checks.
template <class P>
NORMKIT_NOINLINE const Kernels<typename P::Real>& describe(void* pipeline, const Geometry& geometry,
                                                           Operands& operands) {
  static_assert(sizeof(P) <= PipelineCopy::most_bytes);
  P& p = *static_cast<P*>(pipeline);
  p.check(geometry);
  list_operands(operands, &walk_operands<P>, &p, sizeof p, p.key(), geometry.x->size);
  return kernels_for_this_cpu<P>();
}

// A pipeline whose type is erased.
template <class Real> struct AnyPipeline {
  void* pipeline;
  const Layout& x;
  const Kernels<Real>& (*describe)(void* pipeline, const Geometry&, Operands&);
};

// Dense tensors of the usual shapes need no plan, unless a gradient is summed. If they are such,
// this sets their pitches.
inline bool make_rows(void* pipeline, const Operands& operands, const Geometry& geometry) {
  if (geometry.channel_groups > 0 || geometry.last != geometry.x->rank - 1 || geometry.x->size == 0)
    return false;
  for (const OperandInfo& info : operands) {
    if (!info.layout->dense || info.summed ||
        !has_usual_shape(*info.layout, info.shape, info.covered, geometry))
      return false;
    if (info.shape == Shape::like_x) operand_in(pipeline, info).pitch = geometry.width;
  }
  return true;
}

template <class Real, bool Backward>
NORMKIT_NOINLINE void run_any(const AnyPipeline<Real>& p, Family family, const Settings& settings,
                              Extras<Real, Backward>& extras, bool needs_checks,
                              Index stopped = -1) {
  const Geometry geometry = checked_geometry(family, Backward, settings, p.x);
  Operands operands;
  const Kernels<Real>& kernels = p.describe(p.pipeline, geometry, operands);
  extras.list(operands);
  if (needs_checks) {
    check_shapes(operands, geometry);
    if (extras.check_merged != nullptr) extras.check_merged(extras.moments, geometry);
    check_overlaps(geometry.who, operands);
  }
  Job<Real> job = extras.job(family, settings, geometry);
  job.traffic = operands.traffic;
  const Shard<Real> shard{extras.exchange, static_cast<Moments*>(extras.moments.data),
                          static_cast<GradientSums*>(extras.sums.data)};
  if (Backward && kernels.rows != nullptr && shard.exchange == nullptr &&
      !extras.executor.takes(p.x.size, true) && make_rows(p.pipeline, operands, geometry)) {
    stopped = kernels.rows(p.pipeline, job, {0, 1, geometry.groups});
    if (job.traffic.streams) end_streaming();
    if (stopped == geometry.groups) return;
  }
  detail::run_planned<Backward>(operands, geometry, job, kernels, shard, extras.executor, stopped);
}

// Reads the options anew, so that a dense call need not keep them in memory.
template <Family Kind, class P, class... Options>
NORMKIT_NOINLINE void run_general(P& p, const Settings& settings, bool needs_checks, Index stopped,
                                  const Options&... options) {
  auto extras = detail::extras_of<Kind, P>(options...);
  detail::run_any({&p, *p.source.x.layout, &describe<P>}, Kind, settings, extras, needs_checks,
                  stopped);
}
NORMKIT_END_DETAIL
