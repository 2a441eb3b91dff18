// Compiled several times with different flags, each time with its own UNIT, and linked together.
// Only the baseline unit runs. If it shared a function with another, an old CPU would trap.
#include <normkit/shards.hpp>

namespace nk = normkit;

#ifndef UNIT
#define UNIT baseline_unit
#define IS_BASELINE
#endif

// Views and functors may cross units.
bool UNIT(const nk::LayerNorm<nk::float16>& given, const nk::View<nk::float16>& x) {
  const auto norm = given.one_plus_weight();
  nk::float16 y[8];
  float weight[4] = {0, 0, 0, 0}, dweight[4], rstd[2];
  nk::Moments moments[2];
  const auto rows = nk::view(y, {2, x.extent(-1)});
  const auto on = nk::on([](std::size_t, auto&&) {});
  norm.backward()(x, x, weight, rows, dweight, nk::none, on);
  nk::partial_moments(norm, x, moments);
  moments[0] = nk::merge(moments[0], moments[0]);
  norm(nk::add(x, x, nk::none).alpha(0), weight, nk::none, rows, nk::stats(nk::none, rstd));
  return y[3] > nk::float16(1.34F) && y[3] < 1.35F && y[7] > 1.34F && nk::backend() != nullptr;
}

#ifdef IS_BASELINE
int main() {
  nk::float16 x[8];
  for (int i = 0; i < 8; ++i) x[i] = nk::float16(static_cast<float>(i < 4 ? i : 1000 + i));
  const nk::LayerNorm<nk::float16> norm{1e-5};
  try {
    baseline_unit(norm, nk::view(x, {4, 2}));
  } catch (const nk::Error&) {
    return baseline_unit(norm, nk::view(x, {2, 4})) ? 0 : 1;
  }
  return 1;
}
#endif
