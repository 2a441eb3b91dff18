// ggml's graph for a norm with parameters (fp32, forward only), and its quantizers.
#include <ggml-cpu.h>
#include <ggml.h>

#include <cstring>
#include <memory>
#include <stdexcept>

#include "contenders/fusions.hpp"

namespace bench {
namespace {

ggml_type format_of(const Job& job) {
  return job.op == Op::rms_q8_0 ? GGML_TYPE_Q8_0 : GGML_TYPE_Q8_K;
}

// Holds normkit's own blocks against ggml's reference quantizer.
void check_blocks(const Job& job, const Run& fused) {
  std::vector<char> reference(ggml_row_size(format_of(job), job.size()));
  normalize_to_floats(job);
  // Q8_K has only the reference, under the other name.
  const auto quantize = job.op == Op::rms_q8_0
                            ? ggml_get_type_traits(GGML_TYPE_Q8_0)->from_float_ref
                            : ggml_get_type_traits_cpu(GGML_TYPE_Q8_K)->from_float;
  quantize(static_cast<const float*>(job.side), reference.data(), job.size());
  fused.call();
  if (std::memcmp(job.out, reference.data(), reference.size()) != 0)
    throw std::runtime_error("normkit's blocks differ from those of ggml's reference quantizer");
}

Run prepare_norm(const Job& job, void* out) {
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
      at(norm(context.get(), input(job.x, job.rows), static_cast<float>(job.epsilon)), out);
  y = at(ggml_mul(context.get(), y, input(job.weight, 1)), out);
  if (job.is_centred()) y = at(ggml_add(context.get(), y, input(job.bias, 1)), out);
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

Run prepare(const Job& job) {
  ggml_cpu_init();
  if (job.op != Op::rms_q8_0 && job.op != Op::rms_q8_k)
    return job.is_plain() && !job.is_backward() && job.dtype == Dtype::f32
               ? prepare_norm(job, job.out)
               : Run{};
  const Run fused = prepare_fusion(job);
  if (!fused.call || job.threads > 1) return {};
  check_blocks(job, fused);
  if (job.dtype != Dtype::f32) return {};
  return {[&job, norm = prepare_norm(job, job.side).call,
           quantize = ggml_get_type_traits_cpu(format_of(job))->from_float] {
    norm();
    quantize(static_cast<const float*>(job.side), job.out, job.size());
  }};
}

const bool entered = enter({"ggml", Kind::peer, prepare});

}  // namespace
}  // namespace bench
