// One RMSNorm in float and one in bfloat16, between calls of `mark`, for neon_cost.py to trace.
#include <normkit/normkit.hpp>

namespace nk = normkit;

extern "C" __attribute__((noinline)) void mark() { __asm__ volatile("" ::: "memory"); }

template <class T> void call() {
  static T x[4096], weight[4096], y[4096];
  x[0] = T(1);
  mark();
  nk::RMSNorm<T>{1e-6}(x, weight, y);
  mark();
}

int main() { call<float>(), call<nk::bfloat16>(); }
