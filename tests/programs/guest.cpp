// Uses every part of the interface, so that strict warnings see the templates instantiated.
// As a program built without exceptions, it ends in the library's abort.
#include <normkit/eigen.hpp>
#include <normkit/openmp.hpp>
#include <normkit/shards.hpp>
#include <vector>
#if __cplusplus >= 202002L
#include <span>
#endif

namespace nk = normkit;

// A caller's functions must not be found in place of the library's.
namespace host {
template <class T> struct Buffer : std::vector<T> {};
template <class A> void hold(A&&) = delete;
}  // namespace host

namespace {

template <class T, class Real> void use_all(std::size_t rows, int width) {
  std::vector<T> storage(rows * static_cast<std::size_t>(width));
  std::vector<Real> reals(rows);
  std::vector<nk::Moments> moments(rows);
  std::vector<nk::GradientSums> sums(rows);
  std::vector<nk::BlockQ8_0> blocks(rows);
  const auto x = nk::view(storage.data(), {rows, width}, {width, 1});
  const std::optional<nk::View<T>> maybe;
  const nk::LayerNorm<T, nk::dynamic> norm{1e-5, nk::Axes{rows, -1}};
  const nk::RMSNorm<T> rms{1e-6};

  norm.one_plus_weight()(nk::add(x, x, x).alpha(2), storage, maybe, x, nk::stats(reals, nk::none),
                         nk::on(nk::OpenMP{rows}));
  norm.backward()(x, x, maybe, x, reals, reals, nk::accumulate_parameters, nk::add_gradient(x),
                  nk::residual_gradient(x, 2));
  rms.round_before_weight()(nk::silu_gate(x, x), nk::none, nk::quantize_q8_0(blocks));
  rms(x, storage,
      nk::quantize_int8(nk::view_as<std::int8_t>(static_cast<void*>(nullptr), {1}), reals));
  host::Buffer<T> own;
  static_cast<void>(nk::add(own, own, own));
  std::vector<nk::BlockQ8_K> wide(rows);
  rms(nk::add(x, x, x).gate(x).bias(storage).unrounded(), storage, nk::quantize_q8_k(wide),
      nk::then(nk::custom([](Real*, std::size_t, std::size_t, std::size_t) {}), nk::times_silu(x)));
  rms(x, storage, x, nk::then(nk::times(x), nk::rope(x, x).interleaved(), nk::plus(storage)));
  nk::GroupNorm<T>{1e-5, nk::Groups{rows}}(x, storage, storage, x, nk::then(nk::silu));
  nk::ScaleNorm<T>{1e-5}.clamp_norm().backward()(x, x, 2, x, storage);
  nk::partial_moments(norm, x, moments);
  nk::partial_sums(rms.backward(), x, x, storage, moments, sums);
  norm(x, storage, storage, x, nk::merged(moments));
  rms.backward()(x, x, storage, x, storage, nk::merged(moments, sums));

  Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic> matrix(width, width);
  rms(x, nk::view(matrix.col(0)), nk::linear(matrix.transpose(), matrix.row(0), matrix));
#if __cplusplus >= 202002L
  norm(std::span<const T>(storage), storage, storage, std::span(storage));
#endif
}

}  // namespace

int main(int argc, char**) {
  const auto rows = static_cast<std::size_t>(argc) + 4;
  use_all<nk::bfloat16, float>(rows, argc);
#ifndef ONE_TYPE
  use_all<nk::float16, float>(rows, argc);
  use_all<float, float>(rows, argc);
  use_all<double, double>(rows, argc);
#endif
}
