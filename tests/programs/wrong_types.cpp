// Each case must fail to compile with the sentence in its comment. Without a CASE, all is well.
#include <normkit/eigen.hpp>
#include <normkit/shards.hpp>
#include <unsupported/Eigen/CXX11/Tensor>
#include <vector>

namespace nk = normkit;

void misuse(std::vector<float>& f, [[maybe_unused]] const std::vector<float>& fixed,
            [[maybe_unused]] std::vector<double>& d,
            [[maybe_unused]] std::vector<nk::bfloat16>& half, [[maybe_unused]] Eigen::MatrixXf& m,
            [[maybe_unused]] Eigen::Tensor<float, 2>& t) {
  const nk::LayerNorm<float> norm{1e-5};
#if CASE == 1  // x must have the element type of the functor
  norm(half, f, f, f);
#elif CASE == 2   // tensors must hold float, nk::float16 or nk::bfloat16, or all hold double
  norm(f, d, f, f);
#elif CASE == 3   // an output must not be const
  norm(f, f, f, fixed);
#elif CASE == 4   // a tensor must be an nk::View, a contiguous container
  norm(f, f.data(), f, f);
#elif CASE == 5   // pass an Eigen object as nk::view(m)
  norm(m, f, f, f);
#elif CASE == 6   // has no storage, so evaluate it
  norm(nk::view(m + m), f, f, f);
#elif CASE == 7   // has no storage, so evaluate it
  norm(nk::view(t + t), f, f, f);
#elif CASE == 8   // accumulate_parameters needs float gradients
  norm.backward()(f, f, f, f, half, f, nk::accumulate_parameters);
#elif CASE == 9   // statistics must be float
  norm(f, f, f, f, nk::stats(half, f));
#elif CASE == 10  // a centred norm takes stats(mean, rstd)
  norm(f, f, f, f, nk::stats(f));
#elif CASE == 11  // a functor's type must be float, double
  nk::LayerNorm<int>{1e-5};
#elif CASE == 12  // needs nk::Axes{first, last} after its epsilon
  nk::LayerNorm<float, nk::dynamic>{1e-5};
#elif CASE == 13  // only an nk::dynamic functor takes nk::Axes
  nk::LayerNorm<float>{1e-5, nk::Axes{0, 1}};
#elif CASE == 14  // too many tensors
  nk::RMSNorm<float>{1e-5}(f, f, f, f);
#elif CASE == 15  // an option is given twice
  norm(f, f, f, f, nk::stats(f, f), nk::stats(f, f));
#elif CASE == 16  // add_gradient is an option of the backward
  norm(f, f, f, f, nk::add_gradient(f));
#elif CASE == 17  // view_as needs a buffer whose elements have the size of the new type
  nk::view_as<nk::float16>(f.data(), {1});
#elif CASE == 18  // an executor must be callable as executor(count, task)
  norm(f, f, f, f, nk::on(4));
#elif CASE == 19  // y cannot be absent
  norm(f, f, f, nk::none);
#elif CASE == 20  // moments must hold nk::Moments
  nk::partial_moments(norm, f, d);
#elif CASE == 21  // steps have no backward
  norm.backward()(f, f, f, f, f, f, nk::then(nk::silu));
#elif CASE == 22  // nk::then takes steps
  norm(f, f, f, f, nk::then(f));
#elif CASE == 23  // a custom step must be callable
  norm(f, f, f, f, nk::then(nk::custom([](float) {})));
#elif CASE == 24  // refers to a temporary tensor that is gone
  const auto gone = nk::view(Eigen::MatrixXf(2, 4));
  norm(gone, f, f, f);
#elif CASE == 25  // refers to a temporary tensor that is gone
  auto gone = nk::add(std::vector<float>(4), f, f).alpha(2);
  norm(gone, f, f, f);
#elif CASE == 26  // refers to a temporary tensor that is gone
  auto gone = nk::then(nk::plus(nk::view(Eigen::Tensor<float, 1>(4))));
  norm(f, f, f, f, gone);
#elif CASE == 27  // refers to a temporary tensor that is gone
  auto gone = nk::stats(f, std::array<float, 1>{});
  norm.backward()(f, f, f, f, f, f, gone);
#elif CASE == 28  // refers to a temporary tensor that is gone
  auto gone = nk::add(std::vector<float>(4), f, f);
  norm(gone.alpha(2), f, f, f);
#elif CASE == 29  // refers to a temporary tensor that is gone
  const auto gone = nk::rope(std::vector<float>(2), f);
  norm(f, f, f, f, nk::then(gone.interleaved()));
#else
  const auto block = nk::add(nk::view(m.row(0)), f, f);  // temporaries that own nothing
  norm(block, f, f, f);
  norm(block.alpha(2), f, f, f);
  norm(block.bias(f), f, f, f);
  norm(block.gate(std::vector<float>(4)), f, f, f);
  norm(block.unrounded(), f, f, f);
  norm(nk::add(std::vector<float>(4), f, f).alpha(2).bias(f).gate(f).unrounded(), f, f, f);
  norm(f, f, f, f);
#endif
}
