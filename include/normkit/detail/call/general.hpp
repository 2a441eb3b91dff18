// The way of every call that the row kernel cannot take at once.
#pragma once

#include "normkit/detail/call/checks.hpp"
#include "normkit/detail/call/options.hpp"
#include "normkit/detail/call/overlap.hpp"
#include "normkit/detail/run/kernels.hpp"
#include "normkit/detail/run/planned.hpp"
#include "normkit/detail/run/traffic.hpp"

NORMKIT_BEGIN_DETAIL
// All that the rest needs to know of a pipeline's type, after the ops' own checks.
template <class P>
NORMKIT_NOINLINE const Kernels<typename P::Real>& describe(void* pipeline, const Geometry& geometry,
                                                           Operands& operands) {
  static_assert(sizeof(P) <= PipelineCopy::most_bytes);
  P& p = *static_cast<P*>(pipeline);
  p.check(geometry);
  if (geometry.x->size >= tuning::cached_elements)
    operands.traffic = choose_traffic(p, geometry.x->size);
  operands.pipeline = &p;
  operands.pipeline_bytes = sizeof p;
  operands.key_operand = &p.key();
  p.visit(operands);
  return kernels_for_this_cpu<P>();
}

// A pipeline whose type is erased.
template <class Real> struct AnyPipeline {
  void* pipeline;
  const Layout& x;
  const Kernels<Real>& (*describe)(void* pipeline, const Geometry&, Operands&);
};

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
