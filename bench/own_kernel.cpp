// A kernel of your own. Copy this file anywhere, change the loop and the name, and run
//
//   ./dev bench --kernel FILE --ops rms --dtypes f32 --shapes 1x4096,128x768
//
// It is built with -O3 -march=native -ffast-math. harness/job.hpp describes a Job.
#include <cmath>

#include "harness/job.hpp"

namespace {

void rms_norm(const float* x, const float* weight, float* y, bench::Index width, float epsilon) {
  float squares = 0;
  for (bench::Index i = 0; i < width; ++i) squares += x[i] * x[i];
  const float rstd = 1 / std::sqrt(squares / static_cast<float>(width) + epsilon);
  for (bench::Index i = 0; i < width; ++i) y[i] = x[i] * rstd * weight[i];
}

// Returns the call to time, or nothing for a job that the kernel lacks.
bench::Run prepare(const bench::Job& job) {
  if (job.op != bench::Op::rms || job.dtype != bench::Dtype::f32 || job.inner > 1) return {};
  return {[&job] {
    for (bench::Index at = 0; at < job.size(); at += job.width) {
      rms_norm(static_cast<const float*>(job.x) + at, static_cast<const float*>(job.weight),
               static_cast<float*>(job.out) + at, job.width, static_cast<float>(job.epsilon));
    }
  }};
}

const bool entered = bench::enter({"my kernel", bench::Kind::own, prepare});

}  // namespace
