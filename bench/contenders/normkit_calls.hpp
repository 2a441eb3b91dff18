// A job as normkit's views, and the call of the four functors on them.
#pragma once

#include <normkit/openmp.hpp>

#include "harness/job.hpp"

namespace bench {
namespace nk = normkit;
// Each build of normkit that includes this file keeps a copy of its own.
namespace {  // NOLINT(google-build-namespaces)

template <class T> struct Views {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const Job& job;

  template <class U = T> nk::View<U> tensor(void* data) const {
    if (job.inner == 1) return nk::view_as<U>(data, {job.rows, job.width});
    if (job.has_channels_last()) return nk::view_as<U>(data, {job.rows, job.inner, job.width});
    return nk::view_as<U>(data, {job.rows, job.width, job.inner});
  }
  nk::View<T> parameter(void* data) const { return nk::view_as<T>(data, {job.width}); }
  nk::View<Real> statistic(void* data) const {
    return nk::view_as<Real>(data, {job.rows * job.inner});
  }
};

// Views are made inside the timed call, as a user's would be.
template <class T, Op Kind, int Axis, class... Options>
void call_functor(const Job& job, const Options&... options) {
  const Views<T> v{job};
  const auto tensor = [&](void* data) {
    if constexpr (Axis == -1) return nk::view_as<T>(data, {job.rows, job.width});
    return v.tensor(data);
  };
  const nk::LayerNorm<T, Axis> layer{job.epsilon};
  const nk::RMSNorm<T, Axis> rms{job.epsilon};
  if constexpr (Kind == Op::layer) {
    layer(tensor(job.x), v.parameter(job.weight), v.parameter(job.bias), tensor(job.out),
          options...);
  } else if constexpr (Kind == Op::layer_backward) {
    layer.backward()(tensor(job.other), tensor(job.x), v.parameter(job.weight), tensor(job.out),
                     v.parameter(job.dweight), v.parameter(job.dbias),
                     nk::stats(v.statistic(job.mean), v.statistic(job.rstd)), options...);
  } else if constexpr (Kind == Op::rms_backward) {
    rms.backward()(tensor(job.other), tensor(job.x), v.parameter(job.weight), tensor(job.out),
                   v.parameter(job.dweight), nk::stats(v.statistic(job.rstd)), options...);
  } else {
    const auto norm = job.op == Op::llama   ? rms.round_before_weight()
                      : job.op == Op::gemma ? rms.one_plus_weight()
                                            : rms;
    norm(tensor(job.x), v.parameter(job.weight), tensor(job.out), options...);
  }
}

template <class T, int Axis, class... Options> auto functor_over(const Job& job) {
  if (job.op == Op::layer) return &call_functor<T, Op::layer, Axis, Options...>;
  if (job.op == Op::layer_backward) return &call_functor<T, Op::layer_backward, Axis, Options...>;
  if (job.op == Op::rms_backward) return &call_functor<T, Op::rms_backward, Axis, Options...>;
  return &call_functor<T, Op::rms, Axis, Options...>;
}

// For variants, which cover the last axis in f32 and bf16.
template <class... Options> void call_variant(const Job& job, const Options&... options) {
  if (job.dtype == Dtype::f32) return functor_over<float, -1, Options...>(job)(job, options...);
  functor_over<nk::bfloat16, -1, Options...>(job)(job, options...);
}

inline bool has_variants(const Job& job) {
  return job.is_plain_or_convention() && (job.dtype == Dtype::f32 || job.dtype == Dtype::bf16);
}

}  // namespace
}  // namespace bench
