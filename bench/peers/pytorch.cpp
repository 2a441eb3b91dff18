// PyTorch's operators, called from C++. They allocate their outputs.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>

#include "harness/job.hpp"

namespace bench {
namespace {

using Operator = std::function<at::Tensor()>;

Operator backward_operator(const Job& job, const at::Tensor& dy, const at::Tensor& x,
                           const at::Tensor& weight, const at::Tensor& bias) {
  if (job.op == Op::rms_backward) {
    // On CPUs this has no kernel of its own, so users get what autograd composes.
    const at::Tensor y =
        at::rms_norm(x.requires_grad_(), {job.width}, weight.requires_grad_(), job.epsilon);
    return [=] { return torch::autograd::grad({y}, {x, weight}, {dy}, true)[0]; };
  }
  const auto saved = at::native_layer_norm(x, {job.width}, weight, bias, job.epsilon);
  return [=, &job] {
    return std::get<0>(at::native_layer_norm_backward(dy, x, {job.width}, std::get<1>(saved),
                                                      std::get<2>(saved), weight, bias,
                                                      {true, true, true}));
  };
}

Run prepare(const Job& job) {
  const bool over_channels = job.op == Op::layer && job.inner > 1;
  if (!job.is_plain() && !over_channels && (!job.is_group() || job.width % channel_groups != 0))
    return {};
  at::set_num_threads(job.threads);
  constexpr at::ScalarType types[] = {at::kFloat, at::kDouble, at::kHalf, at::kBFloat16};
  const at::TensorOptions type(types[static_cast<int>(job.dtype)]);
  const auto tensor = [&](void* data) {
    if (job.inner == 1) return at::from_blob(data, {job.rows, job.width}, type);
    if (!job.has_channels_last())
      return at::from_blob(data, {job.rows, job.width, job.inner, 1}, type);
    return at::from_blob(data, {job.rows, job.inner, 1, job.width}, type).permute({0, 3, 1, 2});
  };
  const at::Tensor x = tensor(job.x);
  const at::Tensor weight = at::from_blob(job.weight, {job.width}, type);
  const at::Tensor bias = at::from_blob(job.bias, {job.width}, type);

  Operator call;
  if (job.is_backward()) {
    call = backward_operator(job, tensor(job.other), x, weight, bias);
  } else if (job.is_group()) {
    call = [=, &job] {
      at::Tensor y = at::group_norm(x, channel_groups, weight, bias, job.epsilon);
      return job.ends_in_silu() ? at::silu_(y) : y;
    };
  } else if (over_channels) {
    call = [=, &job] {
      return at::layer_norm(x.permute({0, 2, 3, 1}), {job.width}, weight, bias, job.epsilon)
          .permute({0, 3, 1, 2})
          .contiguous();
    };
  } else if (job.op == Op::layer) {
    call = [=, &job] { return at::layer_norm(x, {job.width}, weight, bias, job.epsilon); };
  } else {
    call = [=, &job] { return at::rms_norm(x, {job.width}, weight, job.epsilon); };
  }
  return {[call] { call(); }, [call, out = tensor(job.out)] { out.copy_(call()); }};
}

const bool entered = enter({"PyTorch", Kind::peer, prepare});

}  // namespace
}  // namespace bench
