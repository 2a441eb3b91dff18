// normkit's calls with a step after the norm, and the plain calls that a loop then follows.
#include "contenders/fusions.hpp"
#include "contenders/normkit_calls.hpp"

namespace bench {
namespace {

template <class T, int Axis, class... Then> void group(const Job& job, const Then&... then) {
  const Views<T> v{job};
  nk::GroupNorm<T, Axis>{job.epsilon, nk::Groups{channel_groups}}(
      v.tensor(job.x), v.parameter(job.weight), v.parameter(job.bias), v.tensor(job.out), then...,
      nk::on(nk::OpenMP{job.threads}));
}

template <class T> nk::View<T> by_heads(const Job& job, void* data) {
  return nk::view_as<T>(data, {job.rows / job.heads, job.heads, job.width});
}

template <class T, class... Then> void rms(const Job& job, const Then&... then) {
  nk::RMSNorm<T>{job.epsilon}(by_heads<T>(job, job.x), Views<T>{job}.parameter(job.weight),
                              by_heads<T>(job, job.out), then..., nk::on(nk::OpenMP{job.threads}));
}

template <class T> void fused(const Job& job) {
  if (job.op == Op::rms_plus) return rms<T>(job, nk::then(nk::plus(by_heads<T>(job, job.other))));
  if (job.op == Op::rms_gate)
    return rms<T>(job, nk::then(nk::times_silu(by_heads<T>(job, job.other))));
  if (job.op == Op::group_nchw_silu) return group<T, 1>(job, nk::then(nk::silu));
  if (job.op == Op::group_nhwc_silu) return group<T, -1>(job, nk::then(nk::silu));
  const auto table = [&](Index first) {
    return nk::view(static_cast<const T*>(job.other) + first,
                    {job.rows / job.heads, 1, job.width / 2}, {job.width, 0, 1});
  };
  rms<T>(job, nk::then(nk::rope(table(0), table(job.width / 2))));
}

template <class T> void two_steps(const Job& job) {
  !job.is_group() ? rms<T>(job) : job.has_channels_last() ? group<T, -1>(job) : group<T, 1>(job);
  later_step(job);
}

}  // namespace

Run prepare_step(const Job& job, bool is_fused) {
  if (job.is_group() && job.width % channel_groups != 0) return {};
  const bool is_float = job.dtype == Dtype::f32;
  const auto call = is_fused ? (is_float ? fused<float> : fused<nk::bfloat16>)
                             : (is_float ? two_steps<float> : two_steps<nk::bfloat16>);
  return {[&job, call] { call(job); }};
}

}  // namespace bench
