// oneDNN's layer, RMS and group normalization, and its binary add. It takes fp32 parameters.
#include <omp.h>

#include <dnnl.hpp>
#include <memory>

#include "harness/job.hpp"

// RMS normalization came with 3.9, group normalization with 3.3, and this form of the API with 3.0.
#define ONEDNN_VERSION (DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR)

namespace bench {
namespace {

using dnnl::memory;
using Flags = dnnl::normalization_flags;
using Arguments = std::unordered_map<int, memory>;

class Steps {
 public:
  explicit Steps(const Job& job)
      : job_(job),
        epsilon_(static_cast<float>(job.epsilon)),
        flags_(job.is_centred() ? Flags::use_scale | Flags::use_shift : Flags::use_scale),
        parameter_({job.width}, memory::data_type::f32, memory::format_tag::a),
        statistic_({job.rows}, memory::data_type::f32, memory::format_tag::a) {
    const auto type = job.dtype == Dtype::f32   ? memory::data_type::f32
                      : job.dtype == Dtype::f16 ? memory::data_type::f16
                                                : memory::data_type::bf16;
    const auto order = job.has_channels_last() ? memory::format_tag::acb : memory::format_tag::abc;
    tensor_ = job.is_group() ? memory::desc({job.rows, job.width, job.inner}, type, order)
                             : memory::desc({job.rows, job.width}, type, memory::format_tag::ab);
#if ONEDNN_VERSION >= 309
    if (!job.is_centred()) flags_ |= Flags::rms_norm;
#endif
    if (job.op == Op::add_rms) add_sum();
    job.is_backward() ? add_backward() : add_forward();
  }

  void run() {
    for (const auto& [primitive, arguments] : steps_) primitive.execute(stream_, arguments);
    stream_.wait();
  }

 private:
  memory tensor(void* data) const { return {tensor_, engine_, data}; }

  memory widened(void* parameter) const {
    memory result(parameter_, engine_);
    with_type(job_.dtype, [&](auto type) {
      const auto* const values = static_cast<decltype(type)*>(parameter);
      for (Index i = 0; i < job_.width; ++i)
        static_cast<float*>(result.get_data_handle())[i] = static_cast<float>(values[i]);
    });
    return result;
  }

  // Before 3.0, a descriptor stood between the arguments and the primitive's.
  template <class Primitive, class... Given> auto describe(const Given&... given) const {
#if ONEDNN_VERSION >= 300
    return typename Primitive::primitive_desc(engine_, given...);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(given...), engine_);
#endif
  }

  dnnl::layer_normalization_forward::primitive_desc describe_forward(dnnl::prop_kind kind) const {
#if ONEDNN_VERSION >= 300
    return describe<dnnl::layer_normalization_forward>(kind, tensor_, tensor_, statistic_, epsilon_,
                                                       flags_);
#else
    return describe<dnnl::layer_normalization_forward>(kind, tensor_, statistic_, epsilon_, flags_);
#endif
  }

  void add_sum() {
    steps_.emplace_back(dnnl::binary(describe<dnnl::binary>(dnnl::algorithm::binary_add, tensor_,
                                                            tensor_, tensor_)),
                        Arguments{{DNNL_ARG_SRC_0, tensor(job_.x)},
                                  {DNNL_ARG_SRC_1, tensor(job_.other)},
                                  {DNNL_ARG_DST, tensor(job_.side)}});
  }

  void add_forward() {
    Arguments arguments{{DNNL_ARG_SRC, tensor(job_.op == Op::add_rms ? job_.side : job_.x)},
                        {DNNL_ARG_SCALE, widened(job_.weight)},
                        {DNNL_ARG_DST, tensor(job_.out)}};
    if (job_.is_centred()) arguments[DNNL_ARG_SHIFT] = widened(job_.bias);
    constexpr auto inference = dnnl::prop_kind::forward_inference;
#if ONEDNN_VERSION >= 303
    if (job_.is_group()) {
      using Primitive = dnnl::group_normalization_forward;
      dnnl::post_ops after;
      if (job_.ends_in_silu()) after.append_eltwise(dnnl::algorithm::eltwise_swish, 1, 0);
      // Its vectorized kernel, which takes a post-op, is for channels that are last.
      dnnl::primitive_attr attributes;
      if (job_.has_channels_last()) attributes.set_post_ops(after);
      steps_.emplace_back(Primitive(describe<Primitive>(inference, tensor_, tensor_, channel_groups,
                                                        epsilon_, flags_, attributes)),
                          arguments);
      if (!job_.ends_in_silu() || job_.has_channels_last()) return;
      steps_.emplace_back(
          dnnl::eltwise_forward(describe<dnnl::eltwise_forward>(
              inference, dnnl::algorithm::eltwise_swish, tensor_, tensor_, 1.0F, 0.0F)),
          Arguments{{DNNL_ARG_SRC, tensor(job_.out)}, {DNNL_ARG_DST, tensor(job_.out)}});
      return;
    }
#endif
    steps_.emplace_back(dnnl::layer_normalization_forward(describe_forward(inference)), arguments);
  }

  void add_backward() {
    using Primitive = dnnl::layer_normalization_backward;
    const auto forward = describe_forward(dnnl::prop_kind::forward_training);
#if ONEDNN_VERSION >= 300
    const Primitive::primitive_desc backward(engine_, dnnl::prop_kind::backward, tensor_, tensor_,
                                             tensor_, statistic_, epsilon_, flags_, forward);
#else
    const Primitive::primitive_desc backward(
        {dnnl::prop_kind::backward, tensor_, tensor_, statistic_, epsilon_, flags_}, engine_,
        forward);
#endif
    const memory variance(statistic_, engine_);
    for (Index row = 0; row < job_.rows; ++row) {
      static_cast<float*>(variance.get_data_handle())[row] =
          1 / (job_.rstd[row] * job_.rstd[row]) - epsilon_;
    }
    Arguments arguments{
        {DNNL_ARG_SRC, tensor(job_.x)},         {DNNL_ARG_DIFF_DST, tensor(job_.other)},
        {DNNL_ARG_SCALE, widened(job_.weight)}, {DNNL_ARG_VARIANCE, variance},
        {DNNL_ARG_DIFF_SRC, tensor(job_.out)},  {DNNL_ARG_DIFF_SCALE, memory(parameter_, engine_)}};
    if (job_.is_centred()) {
      arguments[DNNL_ARG_MEAN] = memory(statistic_, engine_, job_.mean);
      arguments[DNNL_ARG_SHIFT] = widened(job_.bias);
      arguments[DNNL_ARG_DIFF_SHIFT] = memory(parameter_, engine_);
    }
    steps_.emplace_back(Primitive(backward), arguments);
  }

  const Job& job_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  float epsilon_;
  Flags flags_;
  memory::desc tensor_, parameter_, statistic_;
  std::vector<std::pair<dnnl::primitive, Arguments>> steps_;
};

Run prepare(const Job& job) {
  const bool has_job = job.is_group() ? ONEDNN_VERSION >= 303
                                      : (job.is_plain() || job.op == Op::add_rms) &&
                                            (job.is_centred() || ONEDNN_VERSION >= 309);
  if (!has_job || job.dtype == Dtype::f64) return {};
  omp_set_num_threads(job.threads);
  try {
    // Its RMSNorm backward is off by a tenth or so.
    return {
        [steps = std::make_shared<Steps>(job)] { steps->run(); }, {}, job.op == Op::rms_backward};
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_unimplemented || error.status == dnnl_invalid_arguments) return {};
    throw;
  }
}

const bool entered = enter({"oneDNN", Kind::peer, prepare});

}  // namespace
}  // namespace bench
