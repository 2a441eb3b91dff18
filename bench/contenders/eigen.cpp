// Eigen's array expressions, a row at a time, built for this machine.

// A namespace of its own keeps these functions apart from those that are built for plain -O2.
#define Eigen EigenForThisMachine
#include <Eigen/Core>

#include "harness/job.hpp"

namespace bench {
namespace {

template <class T, class Real> void normalize(const Job& job) {
  using Line = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>;
  using Wide = Eigen::Array<Real, Eigen::Dynamic, 1>;
  const auto line = [&](void* data, Index row) {
    return Line(static_cast<T*>(data) + row * job.width, job.width);
  };
  const Line stored_weight = line(job.weight, 0);
  const auto& weight = stored_weight.template cast<Real>();
  Wide dweight = Wide::Zero(job.is_backward() ? job.width : 0);
  Wide dbias = dweight;
  for (Index row = 0; row < job.rows; ++row) {
    const Line stored_x = line(job.x, row);
    const auto& x = stored_x.template cast<Real>();
    Line out = line(job.out, row);
    if (job.is_backward()) {
      const Line stored_dy = line(job.other, row);
      const auto& dy = stored_dy.template cast<Real>();
      const Real rstd = static_cast<Real*>(static_cast<void*>(job.rstd))[row];
      const auto n = (x - static_cast<Real*>(static_cast<void*>(job.mean))[row]) * rstd;
      const Real mean = job.is_centred() ? (dy * weight).mean() : 0;
      out = (rstd * (dy * weight - mean - n * (dy * weight * n).mean())).template cast<T>();
      dweight += dy * n;
      if (job.is_centred()) dbias += dy;
    } else if (job.is_centred()) {
      const Real mean = x.mean();
      const Real rstd = 1 / std::sqrt((x - mean).square().mean() + static_cast<Real>(job.epsilon));
      out =
          ((x - mean) * rstd * weight + line(job.bias, 0).template cast<Real>()).template cast<T>();
    } else {
      const Real rstd = 1 / std::sqrt(x.square().mean() + static_cast<Real>(job.epsilon));
      out = (x * rstd * weight).template cast<T>();
    }
  }
  if (!job.is_backward()) return;
  line(job.dweight, 0) = dweight.template cast<T>();
  line(job.dbias, 0) = dbias.template cast<T>();
}

Run prepare(const Job& job) {
  if (!job.is_plain() || job.threads > 1) return {};
  const auto kernel = job.dtype == Dtype::f32   ? &normalize<float, float>
                      : job.dtype == Dtype::f64 ? &normalize<double, double>
                      : job.dtype == Dtype::f16 ? &normalize<Eigen::half, float>
                                                : &normalize<Eigen::bfloat16, float>;
  return {[&job, kernel] { kernel(job); }};
}

const bool entered = enter({"Eigen", Kind::peer, prepare});

}  // namespace
}  // namespace bench
