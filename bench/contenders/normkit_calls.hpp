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
    if (job.op == Op::group_nhwc) return nk::view_as<U>(data, {job.rows, job.inner, job.width});
    return nk::view_as<U>(data, {job.rows, job.width, job.inner});
  }
  nk::View<T> parameter(void* data) const { return nk::view_as<T>(data, {job.width}); }
  nk::View<Real> statistic(void* data) const {
    return nk::view_as<Real>(data, {job.rows * job.inner});
  }
};

// Views are made inside the timed call, as a user's would be.
template <class T, class... Options> void call_functor(const Job& job, const Options&... options) {
  const Views<T> v{job};
  const nk::LayerNorm<T, 1> layer{job.epsilon};
  const nk::RMSNorm<T, 1> rms{job.epsilon};
  if (job.op == Op::layer) {
    layer(v.tensor(job.x), v.parameter(job.weight), v.parameter(job.bias), v.tensor(job.out),
          options...);
  } else if (job.op == Op::layer_backward) {
    layer.backward()(v.tensor(job.other), v.tensor(job.x), v.parameter(job.weight),
                     v.tensor(job.out), v.parameter(job.dweight), v.parameter(job.dbias),
                     nk::stats(v.statistic(job.mean), v.statistic(job.rstd)), options...);
  } else if (job.op == Op::rms_backward) {
    rms.backward()(v.tensor(job.other), v.tensor(job.x), v.parameter(job.weight), v.tensor(job.out),
                   v.parameter(job.dweight), nk::stats(v.statistic(job.rstd)), options...);
  } else {
    rms(v.tensor(job.x), v.parameter(job.weight), v.tensor(job.out), options...);
  }
}

// For variants, which cover the four functors in f32 and bf16.
template <class... Options> void call_variant(const Job& job, const Options&... options) {
  if (job.dtype == Dtype::f32) return call_functor<float>(job, options...);
  call_functor<nk::bfloat16>(job, options...);
}

inline bool has_variants(const Job& job) {
  return job.op <= Op::rms_backward && (job.dtype == Dtype::f32 || job.dtype == Dtype::bf16);
}

}  // namespace
}  // namespace bench
