// The forward beside the plain loop under node, where Google Benchmark and the peers are not to be
// had: ./dev bench --wasm
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <normkit/normkit.hpp>

#include "harness/data.hpp"

namespace bench {
namespace {

namespace nk = normkit;

Run (*prepare_plain_loop)(const Job&);

template <class T> void forward(const Job& job) {
  const auto rows = [&](void* data) { return nk::view_as<T>(data, {job.rows, job.width}); };
  const auto weight = nk::view_as<T>(job.weight, {job.width});
  if (job.op == Op::rms) return nk::RMSNorm<T>{job.epsilon}(rows(job.x), weight, rows(job.out));
  nk::LayerNorm<T>{job.epsilon}(rows(job.x), weight, nk::view_as<T>(job.bias, {job.width}),
                                rows(job.out));
}

double seconds_for(const Job& job, const Run& run) {
  const auto start = std::chrono::steady_clock::now();
  for (Index elements = 0; elements < 4 << 20; elements += job.size()) run.call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The median over alternating turns. It is NaN for a wrong result.
double lead_in(Job job) {
  const Data data(job, 0);
  const Run loop = prepare_plain_loop(job);
  const Run ours{
      [&] { job.dtype == Dtype::f32 ? forward<float>(job) : forward<nk::bfloat16>(job); }};
  std::vector<double> leads(31);
  for (double& lead : leads) lead = seconds_for(job, loop), lead /= seconds_for(job, ours);
  std::sort(leads.begin(), leads.end());
  spoil_output(job);
  ours.call();
  return error_of(job) < (job.dtype == Dtype::f32 ? 2e-6 : 4e-3) ? leads[leads.size() / 2] : NAN;
}

}  // namespace

bool enter(const Contender& contender) {
  prepare_plain_loop = contender.prepare;
  return true;
}

}  // namespace bench

int main() {
  using bench::Dtype, bench::Op;
  std::printf("The lead of normkit on %s over the plain loop\n%-14s", normkit::backend(), "");
  const int shapes[][2] = {{1, 576}, {1, 4096}, {32, 128}, {16, 2048}, {128, 768}};
  for (const auto& shape : shapes) std::printf("%5dx%-4d", shape[0], shape[1]);
  bool is_right = true;
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16}) {
    for (const Op op : {Op::layer, Op::rms}) {
      std::printf("\n%-5s %-5s ", op == Op::rms ? "rms" : "layer",
                  dtype == Dtype::f32 ? "f32" : "bf16");
      for (const auto& shape : shapes) {
        const double lead = bench::lead_in({op, dtype, shape[0], shape[1]});
        is_right = is_right && !std::isnan(lead);
        std::printf("%10.2f", lead);
      }
    }
  }
  std::puts("");
  return is_right ? 0 : 1;
}
