// The way of every call that the row kernel cannot take at once.
#pragma once

#include "normkit/detail/call/checks.hpp"
#include "normkit/detail/call/options.hpp"
#include "normkit/detail/call/overlap.hpp"
#include "normkit/detail/run/kernels.hpp"
#include "normkit/detail/run/planned.hpp"

NORMKIT_BEGIN_DETAIL
// All that the rest needs to know of a pipeline's type. A geometry asks for the ops' checks too.
template <class P>
NORMKIT_NOINLINE const Kernels<typename P::Real>& describe(const void* pipeline,
                                                           const Geometry* geometry,
                                                           Operands& operands) {
  static_assert(sizeof(P) <= PipelineCopy::most_bytes);
  P& p = *static_cast<P*>(const_cast<void*>(pipeline));  // listing changes nothing
  if (geometry != nullptr) p.check(*geometry);
  operands.pipeline = &p;
  operands.pipeline_bytes = sizeof p;
  operands.key_operand = &p.key();
  p.visit(operands);
  return kernels_for_this_cpu<P>();
}

template <class P> void second_attempt(const void* pipeline, const Job<typename P::Real>& job,
                                       Index row, const GroupRange& groups) {
  Operands operands;
  detail::run_rows_again(operands, job, describe<P>(pipeline, nullptr, operands), row, groups);
}

// A pipeline whose type is erased.
template <class Real> struct AnyPipeline {
  const void* pipeline;
  const Layout& x;
  const Kernels<Real>& (*describe)(const void* pipeline, const Geometry*, Operands&);
  decltype(Job<Real>::second_attempt) second_attempt;
};

template <class Real, bool Backward>
NORMKIT_NOINLINE void run_any(const AnyPipeline<Real>& p, Family family, const Settings& settings,
                              Extras<Real, Backward>& extras, bool needs_checks) {
  const Geometry geometry = checked_geometry(family, Backward, settings, p.x);
  Operands operands;
  const Kernels<Real>& kernels = p.describe(p.pipeline, &geometry, operands);
  extras.list(operands);
  if (needs_checks) {
    check_shapes(operands, geometry);
    if (extras.check_merged != nullptr) extras.check_merged(extras.moments, geometry);
    check_overlaps(geometry.who, operands);
  }
  const Job<Real> job = extras.job(family, settings, geometry, p.second_attempt);
  const Shard<Real> shard{extras.exchange, static_cast<Moments*>(extras.moments.data),
                          static_cast<GradientSums*>(extras.sums.data)};
  detail::run_planned<Backward>(operands, geometry, job, kernels, shard, extras.executor);
}

// Reads the options anew, so that a dense call need not keep them in memory.
template <Family Kind, class P, class... Options>
NORMKIT_NOINLINE void run_general(const P& p, const Settings& settings, bool needs_checks,
                                  const Options&... options) {
  auto extras = detail::extras_of<Kind, P>(options...);
  detail::run_any({&p, *p.source.x.layout, &describe<P>, &second_attempt<P>}, Kind, settings,
                  extras, needs_checks);
}
NORMKIT_END_DETAIL
