// ggml's graph for a norm with parameters (fp32, forward only), and its Q8_0 quantizers.
#include <ggml-cpu.h>
#include <ggml.h>

#include <cstring>
#include <memory>
#include <stdexcept>

#include "contenders/fusions.hpp"

namespace bench {
namespace {

// normkit's norm, followed by ggml's fastest quantizer. This is also where normkit's own blocks are
// held against ggml's reference quantizer.
Run prepare_quantizer(const Job& job) {
  const Run fused = prepare_fusion(job);
  if (!fused.call || job.threads > 1) return {};
  const auto* const y = static_cast<const float*>(job.side);
  std::vector<char> reference(ggml_row_size(GGML_TYPE_Q8_0, job.size()));
  normalize_to_floats(job);
  ggml_get_type_traits(GGML_TYPE_Q8_0)->from_float_ref(y, reference.data(), job.size());
  fused.call();
  if (std::memcmp(job.out, reference.data(), reference.size()) != 0) {
    throw std::runtime_error(
        "normkit's Q8_0 blocks differ from those of ggml's reference quantizer");
  }
  return {[&job, y, quantize = ggml_get_type_traits_cpu(GGML_TYPE_Q8_0)->from_float] {
    normalize_to_floats(job);
    quantize(y, job.out, job.size());
  }};
}

Run prepare(const Job& job) {
  ggml_cpu_init();
  if (job.op == Op::rms_q8_0) return prepare_quantizer(job);
  if (!job.is_plain() || job.is_backward() || job.dtype != Dtype::f32) return {};

  const std::shared_ptr<ggml_context> context(
      ggml_init({16 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true}), ggml_free);
  const auto at = [](ggml_tensor* tensor, void* data) {
    tensor->data = data;
    return tensor;
  };
  const auto input = [&](void* data, Index rows) {
    return at(ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, job.width, rows), data);
  };
  // Every node writes to one buffer, as ggml's own allocator arranges it.
  const auto norm = job.is_centred() ? ggml_norm : ggml_rms_norm;
  ggml_tensor* y =
      at(norm(context.get(), input(job.x, job.rows), static_cast<float>(job.epsilon)), job.out);
  y = at(ggml_mul(context.get(), y, input(job.weight, 1)), job.out);
  if (job.is_centred()) y = at(ggml_add(context.get(), y, input(job.bias, 1)), job.out);
  ggml_cgraph* const graph = ggml_new_graph(context.get());
  ggml_build_forward_expand(graph, y);

  ggml_threadpool_params parameters = ggml_threadpool_params_default(job.threads);
  const std::shared_ptr<ggml_threadpool> pool(ggml_threadpool_new(&parameters),
                                              ggml_threadpool_free);
  ggml_cplan plan = ggml_graph_plan(graph, job.threads, pool.get());
  const auto work = std::make_shared<std::vector<std::uint8_t>>(plan.work_size);
  plan.work_data = work->data();
  return {[context, pool, work, graph, plan]() mutable { ggml_graph_compute(graph, &plan); }};
}

const bool entered = enter({"ggml", Kind::peer, prepare});

}  // namespace
}  // namespace bench
