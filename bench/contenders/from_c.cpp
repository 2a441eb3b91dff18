// normkit through <normkit/c.h>, with arguments that are filled for each call or are kept.
#include <normkit/c.h>

#include <memory>
#include <stdexcept>

#include "harness/job.hpp"

namespace bench {
namespace {

// What the arguments point to.
struct Fusion {
  normkit_add add;
  normkit_step step;
};

normkit_forward_args arguments(const Job& job, Fusion& fusion) {
  auto& [add, step] = fusion;
  const normkit_dtype dtype = job.dtype == Dtype::f32   ? NORMKIT_F32
                              : job.dtype == Dtype::f16 ? NORMKIT_F16
                                                        : NORMKIT_BF16;
  normkit_forward_args args{};
  args.norm = job.is_centred() ? NORMKIT_LAYER : NORMKIT_RMS;
  args.epsilon = job.epsilon;
  args.round_before_weight = job.op == Op::llama ? 1 : 0;
  args.one_plus_weight = job.op == Op::gemma ? 1 : 0;
  args.x = normkit_rows(dtype, job.x, job.rows, job.width);
  args.weight = normkit_rows(dtype, job.weight, 1, job.width);
  if (job.is_centred()) args.bias = normkit_rows(dtype, job.bias, 1, job.width);
  args.y = normkit_rows(dtype, job.out, job.rows, job.width);
  if (job.op == Op::add_rms) {
    add = {};
    add.residual = normkit_rows(dtype, job.other, job.rows, job.width);
    add.sum = normkit_rows(dtype, job.side, job.rows, job.width);
    args.add = &add;
  } else if (job.has_step()) {
    step = {};
    step.kind = job.op == Op::rms_plus   ? NORMKIT_PLUS
                : job.op == Op::rms_gate ? NORMKIT_TIMES_SILU
                                         : NORMKIT_ROPE;
    if (step.kind == NORMKIT_ROPE) {
      const void* const sines = static_cast<char*>(job.other) + job.width / 2 * job.element_bytes();
      step.cos = normkit_rows(dtype, job.other, 1, job.width / 2);
      step.sin = normkit_rows(dtype, sines, 1, job.width / 2);
    } else {
      step.operand = normkit_rows(dtype, job.other, job.rows, job.width);
    }
    args.steps = &step, args.step_count = 1;
  } else if (job.op == Op::rms_q8_0) {
    args.y.dtype = NORMKIT_Q8_0;
  }
  return args;
}

void forward(const normkit_forward_args& args) {
  if (normkit_forward(&args) != NORMKIT_OK) throw std::runtime_error(normkit_last_error());
}

bool is_on_matrices(const Job& job) {
  if (job.op == Op::rms_rope) return job.rows == job.heads;
  if (job.op == Op::rms_q8_0) return job.width % 32 == 0;
  return job.op == Op::add_rms || job.op == Op::rms_plus || job.op == Op::rms_gate ||
         (job.is_plain_or_convention() && !job.is_backward());
}

template <bool Kept> Run prepare(const Job& job) {
  if (!is_on_matrices(job) || job.dtype == Dtype::f64 || job.threads > 1) return {};
  const auto fusion = std::make_shared<Fusion>();
  if (Kept) return {[fusion, args = arguments(job, *fusion)] { forward(args); }};
  return {[fusion, &job] { forward(arguments(job, *fusion)); }};
}

const bool entered = enter({"from C", Kind::variant, prepare<false>}) &&
                     enter({"from C kept", Kind::variant, prepare<true>});

}  // namespace
}  // namespace bench
