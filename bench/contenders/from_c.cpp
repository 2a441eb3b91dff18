// normkit through <normkit/c.h>, with arguments that are filled for each call or are kept.
#include <normkit/c.h>

#include <memory>
#include <stdexcept>

#include "harness/job.hpp"

namespace bench {
namespace {

// They point to `add`, if the job has one.
normkit_forward_args arguments(const Job& job, normkit_add& add) {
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
  }
  return args;
}

void forward(const normkit_forward_args& args) {
  if (normkit_forward(&args) != NORMKIT_OK) throw std::runtime_error(normkit_last_error());
}

template <bool Kept> Run prepare(const Job& job) {
  if (!(job.is_plain_or_convention() || job.op == Op::add_rms) || job.is_backward() ||
      job.dtype == Dtype::f64 || job.threads > 1)
    return {};
  const auto add = std::make_shared<normkit_add>();
  if (Kept) return {[add, args = arguments(job, *add)] { forward(args); }};
  return {[add, &job] { forward(arguments(job, *add)); }};
}

const bool entered = enter({"from C", Kind::variant, prepare<false>}) &&
                     enter({"from C kept", Kind::variant, prepare<true>});

}  // namespace
}  // namespace bench
