// OpenVINO's forward, as the small graphs that its CPU plugin fuses into one MVN or RMS node. The
// tensors are bound beforehand, so what remains beside the kernel is one InferRequest::infer.
#include <openvino/op/ops.hpp>
#include <openvino/runtime/core.hpp>

#include "harness/job.hpp"

namespace bench {
namespace {

namespace op = ov::op;
using Value = ov::Output<ov::Node>;

template <class Node, class... Arguments> Value node(const Arguments&... arguments) {
  return std::make_shared<Node>(arguments...);
}

Value normalized(const Job& job, const Value& x) {
  const auto constant = [&](double value) {
    return op::v0::Constant::create(x.get_element_type(), {}, {value});
  };
  const auto last_axis = op::v0::Constant::create(ov::element::i64, {1}, {-1});
  const Value weight =
      node<op::v0::Constant>(x.get_element_type(), ov::Shape{1, 1, x.get_shape()[2]},
                             static_cast<const void*>(job.weight));
  if (job.op == Op::layer) {
    const Value n = node<op::v6::MVN>(x, last_axis, true, static_cast<float>(job.epsilon),
                                      op::MVNEpsMode::INSIDE_SQRT);
    const Value bias = node<op::v0::Constant>(x.get_element_type(), weight.get_shape(),
                                              static_cast<const void*>(job.bias));
    return node<op::v1::Add>(node<op::v1::Multiply>(n, weight), bias);
  }
  const Value mean = node<op::v1::ReduceMean>(node<op::v1::Power>(x, constant(2)), last_axis, true);
  const Value root = node<op::v0::Sqrt>(node<op::v1::Add>(mean, constant(job.epsilon)));
  return node<op::v1::Multiply>(weight,
                                node<op::v1::Multiply>(x, node<op::v1::Power>(root, constant(-1))));
}

Run prepare(const Job& job) {
  if (!job.is_plain() || job.is_backward() || job.dtype == Dtype::f64) return {};
  const ov::element::Type type = job.dtype == Dtype::f32   ? ov::element::f32
                                 : job.dtype == Dtype::f16 ? ov::element::f16
                                                           : ov::element::bf16;
  const ov::Shape shape = {1, static_cast<std::size_t>(job.rows),
                           static_cast<std::size_t>(job.width)};
  const auto x = std::make_shared<op::v0::Parameter>(type, shape);
  const auto model =
      std::make_shared<ov::Model>(ov::OutputVector{normalized(job, x)}, ov::ParameterVector{x});
  static ov::Core core;
  ov::InferRequest request =
      core.compile_model(model, "CPU", ov::hint::inference_precision(type), ov::num_streams(1),
                         ov::inference_num_threads(job.threads),
                         ov::hint::enable_cpu_pinning(false))
          .create_infer_request();
  request.set_input_tensor(ov::Tensor(type, shape, job.x));
  request.set_output_tensor(ov::Tensor(type, shape, job.out));
  return {[request]() mutable { request.infer(); }};
}

const bool entered = enter({"OpenVINO", Kind::peer, prepare});

}  // namespace
}  // namespace bench
