// normkit as most users build it: plain -O2, with the backend chosen at run time.
#include <benchmark/benchmark.h>

#include <normkit/eigen.hpp>
#include <unsupported/Eigen/CXX11/ThreadPool>

#include "contenders/fusions.hpp"
#include "contenders/normkit_calls.hpp"

namespace bench {
namespace {

template <class T> Run prepare_as(const Job& job) {
  const Views<T> v{job};
  if (job.is_group()) {
    if (job.width % channel_groups != 0) return {};
    return {[v, &job] {
      const auto call = [&](auto norm) {
        norm(v.tensor(job.x), v.parameter(job.weight), v.parameter(job.bias), v.tensor(job.out),
             nk::on(nk::OpenMP{job.threads}));
      };
      if (job.op == Op::group_nchw)
        return call(nk::GroupNorm<T>{job.epsilon, nk::Groups{channel_groups}});
      call(nk::GroupNorm<T, -1>{job.epsilon, nk::Groups{channel_groups}});
    }};
  }
  if (job.op == Op::rms_read) {
    return {[&job] {
      call_functor<T, Op::rms, -1>(job, nk::on(nk::OpenMP{job.threads}));
      read_output(job);
    }};
  }
  if (job.threads == 1 && job.inner == 1) {
    return {[&job, call = functor_over<T, -1>(job)] { call(job); }};
  }
  using OnThreads = decltype(nk::on(nk::OpenMP{}));
  const auto call =
      job.inner == 1 ? functor_over<T, -1, OnThreads>(job) : functor_over<T, 1, OnThreads>(job);
  return {[&job, call] { call(job, nk::on(nk::OpenMP{job.threads})); }};
}

// What a dense LayerNorm call does before its kernel, on views that were made earlier.
Run checks_alone(const Job& job) {
  if (job.dtype != Dtype::f32) return {};
  const Views<float> v{job};
  return {[x = v.tensor(job.x), weight = v.parameter(job.weight), bias = v.parameter(job.bias),
           y = v.tensor(job.out), norm = nk::LayerNorm<float>{job.epsilon}] {
    using namespace nk::detail;  // NOLINT(google-build-using-namespace)
    const Settings& settings = settings_of(norm);
    auto p =
        forward_pipeline<Family::layer, float, -1>(settings, x, weight, bias, sink_of<float>(y));
    auto extras = extras_of<Family::layer, decltype(p)>();
    Geometry geometry{};
    benchmark::DoNotOptimize(is_dense<false>(Family::layer, p, extras, settings, geometry));
    benchmark::DoNotOptimize(p);
  }};
}

Run prepare(const Job& job) {
  if (job.op == Op::checks) return checks_alone(job);
  if (job.op >= Op::add_rms && job.op <= Op::rms_linear) return prepare_fusion(job);
  return with_type(job.dtype, [&](auto type) { return prepare_as<decltype(type)>(job); });
}

template <nk::detail::Tier Lower> Run on_lower_tier(const Job& job) {
  if (!has_variants(job) || Lower > nk::detail::best_tier()) return {};
  return {[&job, usual = nk::detail::current_tier()] {
    nk::detail::use_tier(Lower);
    call_variant(job, nk::on(nk::OpenMP{job.threads}));
    nk::detail::use_tier(usual);
  }};
}

Run without_executor(const Job& job) {
  if (!has_variants(job) || job.threads == 1) return {};
  return {[&job] { call_variant(job); }};
}

Run on_eigen_pool(const Job& job) {
  if (!has_variants(job) || job.threads == 1) return {};
  return {[&job, pool = std::make_shared<Eigen::ThreadPool>(job.threads)] {
    call_variant(job, nk::on(nk::EigenPool{*pool}));
  }};
}

// Calls that are each too small to stream.
Run without_streaming(const Job& job) {
  if (job.op != Op::rms_read || job.dtype != Dtype::f32) return {};
  return {[&job] {
    const Index rows = std::max<Index>(1, (nk::detail::tuning::cached_elements - 1) / job.width);
    for (Index first = 0; first < job.rows; first += rows) {
      Job part = job;
      part.rows = std::min(rows, job.rows - first);
      part.x = static_cast<float*>(job.x) + first * job.width;
      part.out = static_cast<float*>(job.out) + first * job.width;
      call_functor<float, Op::rms, -1>(part, nk::on(nk::OpenMP{job.threads}));
    }
    read_output(job);
  }};
}

const bool entered =
    enter({"normkit", Kind::ours, prepare}) &&
#if NORMKIT_PORTABLE && NORMKIT_AVX2
    enter({"run-time avx2", Kind::variant, on_lower_tier<nk::detail::Tier::avx2>}) &&
    enter({"sse2", Kind::variant, on_lower_tier<nk::detail::Tier::portable>}) &&
#endif
    enter({"no executor", Kind::variant, without_executor}) &&
    enter({"Eigen pool", Kind::variant, on_eigen_pool}) &&
    enter({"never streaming", Kind::variant, without_streaming});

}  // namespace
}  // namespace bench
