// The life of a call: check, plan, then run the current backend's kernels.
#pragma once

#include "normkit/detail/kernels/dispatch.hpp"
#include "normkit/detail/plan/dense.hpp"
#include "normkit/detail/plan/gradients.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

template <class Real> using Exchange = decltype(Job<Real>::exchange);

inline bool fits_stash(const Form& form, Index width) {
  return (form.source != Source::gate && form.sink == Sink::plain) ||
         width <= tuning::stash_elements;
}

NORMKIT_COLD inline void check_and_plan(const Call& call, Plan& plan, bool has_row_kernel,
                                        int strip_capacity) {
  plan.geometry = checked_geometry(call);
  check_arguments(call, plan.geometry);
  check_overlaps(call);
  if (call.layout(role::x).size == 0) return;
  // A fused source is formed while measuring, which the second half of a sharded norm skips.
  const bool may_use_rows = has_row_kernel && fits_stash(call.form, plan.geometry.width) &&
                            (call.form.source == Source::plain || call.phase == Phase::whole);
  plan_loops(call, plan, may_use_rows, strip_capacity);
}

// Streaming pays only for an output that cannot stay in cache, and whose lines were not just read.
inline bool should_stream(const Call& call) {
  if (!call.has(role::out) || call.form.sink != Sink::plain) return false;
  const Operand& out = call.operand[role::out];
  Index bytes = out.element_bytes + call.operand[role::x].element_bytes;
  if (call.has(role::other)) bytes += call.operand[role::other].element_bytes;
  return out.layout->size * bytes > tuning::streaming_bytes && out.data != call.data(role::x) &&
         out.data != call.data(role::other) && out.data != call.data(role::addend);
}

template <class Real> NORMKIT_INLINE Job<Real> make_job(const Call& call, const Geometry& geometry,
                                                        const Kernels<Real>& kernels) {
  const Settings& settings = *call.settings;
  const Family family = call.form.family;
  const bool strict = call.form.backward || call.phase == Phase::moments;
  const Index closeness = strict ? geometry.width / tuning::strict_centring_width : 0;
  const Index count = family == Family::scale ? 1 : geometry.width;
  const Operand& x = call.operand[role::x];
  Job<Real> job;
  job.epsilon = call.phase == Phase::moments ? 0 : settings.epsilon;  // moments must suit any
  job.width = geometry.width;
  job.inverse_count = static_cast<Real>(quotient(1, static_cast<double>(greater<Index>(count, 1))));
  job.centring = static_cast<Real>(1 + greater<Index>(closeness, 1));
  job.alpha = static_cast<Real>(call.alpha);
  job.centred = is_centred(family);
  job.backward = call.form.backward;
  job.round_before_weight = settings.round_before_weight;
  job.one_plus_weight = settings.one_plus_weight && call.has(role::weight);
  job.accumulate = call.accumulate;
  job.prefetch = x.layout->size * x.element_bytes >= tuning::prefetching_bytes;
  job.stream = should_stream(call);
  job.measures = call.phase == Phase::whole || call.phase == Phase::moments;
  job.writes = call.phase == Phase::whole || call.phase == Phase::apply;
  job.mean = static_cast<Real*>(static_cast<void*>(call.data(role::mean)));
  job.rstd = static_cast<Real*>(static_cast<void*>(call.data(role::rstd)));
  job.packed = call.data(role::packed);
  job.sums = call.data(role::sums);
  job.settle = kernels.settle;
  job.exchange =
      call.phase == Phase::whole ? nullptr : *static_cast<const Exchange<Real>*>(call.exchange);
  return job;
}

// Groups without elements have no statistics. Their other per-group outputs are all zeros.
template <class Real> NORMKIT_COLD void finish_empty_groups(const Call& call) {
  for (int which = role::mean; which < role::all; ++which) {
    if (((call.outputs() >> which) & 1U) == 0) continue;
    const Operand& operand = call.operand[which];
    for (Index i = 0; i < operand.layout->size; ++i) {
      const Real nan = not_a_number<Real>();
      char* const element = operand.data + i * operand.element_bytes;
      std::memset(element, 0, static_cast<std::size_t>(operand.element_bytes));
      if (which <= role::rstd) std::memcpy(element, &nan, sizeof nan);
    }
  }
}

template <bool Backward, Sink To, class Real>
NORMKIT_NOINLINE void run_plan(const Call& call, const Plan& plan, const Kernels<Real>& kernels) {
  const bool empty = call.layout(role::x).size == 0;
  const Job<Real> job = make_job(call, plan.geometry, kernels);
  const Work<Real> work{call, plan, kernels, job};
  if constexpr (Backward) {
    if (call.has(role::dweight) || call.has(role::dbias)) {
      if (empty || !writes_gradients_directly(call, plan.geometry))
        return sum_gradients(work, empty);
    }
  }
  if (empty) return finish_empty_groups<Real>(call);
  traverse_all<Backward, To>(work);
}

template <class S> void execute(const Call& call, const Kernels<typename S::Real>& kernels) {
  Plan plan;
  const bool has_row_kernel = kernels.rows != nullptr;
  if (!has_row_kernel || !DenseCall<roles_of<S>(), S::backward>::plan(call, plan) ||
      !fits_stash(call.form, plan.geometry.width)) {
    check_and_plan(call, plan, has_row_kernel, GroupBatch<typename S::Real>::capacity);
  }
  run_plan<S::backward, S::sink>(call, plan, kernels);
}

template <class S> void execute(const Call& call) { execute<S>(call, current_kernels<S>()); }

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
