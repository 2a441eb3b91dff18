#include "contenders/fusions.hpp"

#include <normkit/eigen.hpp>

#include "contenders/normkit_calls.hpp"

namespace bench {
namespace {

bool is_covered(const Job& job) {
  if (job.op == Op::rms_q8_0 && job.width % 32 != 0) return false;
  if (job.op == Op::rms_q8_k && job.width % 256 != 0) return false;
  return job.op >= Op::add_rms && job.op <= Op::rms_linear &&
         (job.dtype == Dtype::f32 || (job.dtype == Dtype::bf16 && job.op != Op::rms_linear));
}

template <class T, class X, class Y> void rms(const Job& job, const X& x, const Y& y) {
  nk::RMSNorm<T>{job.epsilon}(x, Views<T>{job}.parameter(job.weight), y,
                              nk::on(nk::OpenMP{job.threads}));
}

template <class T, class X> void layer(const Job& job, const X& x) {
  const Views<T> v{job};
  nk::LayerNorm<T>{job.epsilon}(x, v.parameter(job.weight), v.parameter(job.bias),
                                v.tensor(job.out), nk::on(nk::OpenMP{job.threads}));
}

template <class T> void fused(const Job& job) {
  const Views<T> v{job};
  const auto x = v.tensor(job.x);
  if (job.op == Op::add_rms) {
    rms<T>(job, nk::add(x, v.tensor(job.other), v.tensor(job.side)), v.tensor(job.out));
  } else if (job.op == Op::gate_rms) {
    rms<T>(job, nk::silu_gate(x, v.tensor(job.other)), v.tensor(job.out));
  } else if (job.op == Op::gated_add_layer) {
    layer<T>(job,
             nk::add(x, v.tensor(job.other), v.tensor(job.side)).gate(v.parameter(job.weight)));
  } else if (job.op == Op::rms_q8_k) {
    rms<T>(job, x, nk::quantize_q8_k(nk::view_as<nk::BlockQ8_K>(job.out, {job.size() / 256})));
  } else if (job.op == Op::rms_int8) {
    rms<T>(job, x,
           nk::quantize_int8(v.template tensor<std::int8_t>(job.out), v.statistic(job.rstd)));
  } else {
    rms<T>(job, x, nk::quantize_q8_0(nk::view_as<nk::BlockQ8_0>(job.out, {job.size() / 32})));
  }
}

template <class T> void two_steps(const Job& job) {
  if (job.is_quantized()) {
    normalize_to_floats(job);
    return quantize_step(job);
  }
  if (job.op == Op::gated_add_layer) {
    gated_add_step(job);
    return layer<T>(job, Views<T>{job}.tensor(job.side));
  }
  (job.op == Op::add_rms ? add_step : gate_step)(job);
  rms<T>(job, Views<T>{job}.tensor(job.side), Views<T>{job}.tensor(job.out));
}

template <bool Fused> void linear(const Job& job) {
  using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Eigen::Map<const Eigen::MatrixXf> matrix(static_cast<float*>(job.other), job.width,
                                                 job.outputs);
  const Eigen::Map<const Eigen::RowVectorXf> bias(static_cast<float*>(job.bias), job.outputs);
  Eigen::Map<Rows> out(static_cast<float*>(job.out), job.rows, job.outputs);
  if constexpr (Fused) {
    rms<float>(job, Views<float>{job}.tensor(job.x), nk::linear(matrix, bias, out));
  } else {
    normalize_to_floats(job);
    out.rowwise() = bias;
    out.noalias() +=
        Eigen::Map<const Rows>(static_cast<float*>(job.side), job.rows, job.width) * matrix;
  }
}

Run prepare_two_steps(const Job& job) {
  if (!is_covered(job) || job.threads > 1) return {};
  if (job.has_step()) return prepare_step(job, false);
  if (job.op == Op::rms_linear) return {[&job] { linear<false>(job); }};
  return {
      [&job] { job.dtype == Dtype::f32 ? two_steps<float>(job) : two_steps<nk::bfloat16>(job); }};
}

const bool entered = enter({"two steps", Kind::baseline, prepare_two_steps});

}  // namespace

Run prepare_fusion(const Job& job) {
  if (!is_covered(job)) return {};
  if (job.has_step()) return prepare_step(job, true);
  if (job.op == Op::rms_linear) return {[&job] { linear<true>(job); }};
  return {[&job] { job.dtype == Dtype::f32 ? fused<float>(job) : fused<nk::bfloat16>(job); }};
}

void normalize_to_floats(const Job& job) {
  const auto y = Views<float>{job}.tensor(job.side);
  if (job.dtype == Dtype::f32) return rms<float>(job, Views<float>{job}.tensor(job.x), y);
  rms<nk::bfloat16>(job, Views<nk::bfloat16>{job}.tensor(job.x), y);
}

}  // namespace bench
