// The loops that one would write first, built with -O3 -march=native -ffast-math.
#include <algorithm>
#include <cmath>

#include "harness/job.hpp"

namespace bench {
namespace {

template <class T> using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Compilers vectorize a store of the bits, but not one of the struct around them.
template <class T> void store(T& to, Real<T> value) {
  if constexpr (sizeof(T) == 2) {
    to.bits = T(value).bits;
  } else {
    to = value;
  }
}

template <class T, Op Kind> void forward(const Job& job) {
  constexpr bool centred = Kind == Op::layer;
  const Index width = job.width;
  const T* const weight = static_cast<const T*>(job.weight);
  const T* const bias = static_cast<const T*>(job.bias);
  for (Index row = 0; row < job.rows; ++row) {
    const T* const x = static_cast<const T*>(job.x) + row * width;
    T* const y = static_cast<T*>(job.out) + row * width;
    Real<T> mean = 0;
    Real<T> squares = 0;
    for (Index i = 0; centred && i < width; ++i) mean += x[i];
    mean /= static_cast<Real<T>>(width);
    for (Index i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const Real<T> rstd =
        1 / std::sqrt(squares / static_cast<Real<T>>(width) + static_cast<Real<T>>(job.epsilon));
    for (Index i = 0; i < width; ++i) {
      Real<T> n = (x[i] - mean) * rstd;
      if (Kind == Op::llama) n = T(n);
      store(y[i], n * (Kind == Op::gemma ? 1 + weight[i] : +weight[i]) + (centred ? +bias[i] : 0));
    }
  }
}

template <class T, bool Centred> void backward(const Job& job) {
  const Index width = job.width;
  const T* const weight = static_cast<const T*>(job.weight);
  std::vector<Real<T>> dweight(width);
  std::vector<Real<T>> dbias(width);
  for (Index row = 0; row < job.rows; ++row) {
    const T* const x = static_cast<const T*>(job.x) + row * width;
    const T* const dy = static_cast<const T*>(job.other) + row * width;
    T* const dx = static_cast<T*>(job.out) + row * width;
    const Real<T> mean = Centred ? static_cast<Real<T>*>(static_cast<void*>(job.mean))[row] : 0;
    const Real<T> rstd = static_cast<Real<T>*>(static_cast<void*>(job.rstd))[row];
    Real<T> sum = 0;
    Real<T> projection = 0;
    for (Index i = 0; i < width; ++i) {
      const Real<T> n = (x[i] - mean) * rstd;
      if (Centred) sum += dy[i] * weight[i];
      if (Centred) dbias[i] += dy[i];
      projection += dy[i] * weight[i] * n;
      dweight[i] += dy[i] * n;
    }
    sum /= static_cast<Real<T>>(width);
    projection /= static_cast<Real<T>>(width);
    for (Index i = 0; i < width; ++i)
      store(dx[i], rstd * (dy[i] * weight[i] - sum - (x[i] - mean) * rstd * projection));
  }
  for (Index i = 0; i < width; ++i) store(static_cast<T*>(job.dweight)[i], dweight[i]);
  for (Index i = 0; Centred && i < width; ++i) store(static_cast<T*>(job.dbias)[i], dbias[i]);
}

Run prepare(const Job& job) {
  if (!job.is_plain_or_convention() || job.threads > 1) return {};
  const auto kernel = with_type(job.dtype, [&](auto type) {
    using T = decltype(type);
    if (job.is_backward()) return job.is_centred() ? &backward<T, true> : &backward<T, false>;
    if (job.op == Op::llama) return &forward<T, Op::llama>;
    if (job.op == Op::gemma) return &forward<T, Op::gemma>;
    return job.is_centred() ? &forward<T, Op::layer> : &forward<T, Op::rms>;
  });
  return {[&job, kernel] { kernel(job); }};
}

const bool entered = enter({"plain loop", Kind::peer, prepare});

}  // namespace
}  // namespace bench
