// A job to be timed, and how a kernel enters the comparison.
#pragma once

#include <cstdint>
#include <functional>
#include <normkit/float16.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

using Index = std::int64_t;

enum class Op {
  layer,
  rms,
  layer_backward,
  rms_backward,
  group_nchw,
  group_nhwc,
  add_rms,          // side = x + other; out = rms(side)
  gate_rms,         // out = rms(x * silu(other))
  gated_add_layer,  // side = weight * x + other; out = layer(side)
  rms_plus,         // out = rms(x) + other
  rms_gate,         // out = rms(x) * silu(other)
  rms_rope,         // out = rope(rms(x)), with each token's cosines and then its sines in `other`
  group_nchw_silu,
  group_nhwc_silu,
  rms_int8,  // out holds int8 values, and rstd their scales
  rms_q8_0,  // out holds Q8_0 blocks
  rms_q8_k,
  rms_linear,  // out = rms(x) * matrix + bias
  rms_read,    // rms, and then a pass that reads its output
  checks,      // layer, without its kernel
  llama,       // rms, with n rounded to the dtype before the weight
  gemma,       // rms, times 1 + weight
};

enum class Dtype { f32, f64, f16, bf16 };

// A call that is not hot is timed alone, as between two matrix products. After large ones, its
// parameters and its code have left the L3 too.
enum class Caches { hot, cold, evicted };

inline constexpr Index channel_groups = 32;

// x is [rows, width, inner], normalized over its width: `inner` is 1 for the last axis, and H * W
// for NCHW. group_nhwc swaps the last two. All tensors are dense and have the job's dtype.
struct Job {
  Op op;
  Dtype dtype;
  Index rows;
  Index width;
  Index inner = 1;
  Index outputs = 0;  // the columns of rms_linear's matrix
  Index heads = 1;    // the rows of one token, in rms_rope
  int threads = 1;
  Caches caches = Caches::hot;
  double offset = 0;  // the mean of x
  double epsilon = 1e-5;
  std::string_view shape = "?";  // as it was asked for

  void* x = nullptr;
  void* other = nullptr;  // dy, the residual, the gate, or the matrix
  void* weight = nullptr;
  void* bias = nullptr;
  void* out = nullptr;   // y or dx
  void* side = nullptr;  // the sum, or room for an intermediate tensor of floats
  void* dweight = nullptr;
  void* dbias = nullptr;
  float* mean = nullptr;  // filled in for a backward; doubles for f64
  float* rstd = nullptr;

  Index size() const { return rows * width * inner; }
  Index element_bytes() const { return dtype == Dtype::f64 ? 8 : dtype == Dtype::f32 ? 4 : 2; }
  bool is_backward() const { return op == Op::layer_backward || op == Op::rms_backward; }
  bool is_group() const {
    return op == Op::group_nchw || op == Op::group_nchw_silu || has_channels_last();
  }
  bool has_channels_last() const { return op == Op::group_nhwc || op == Op::group_nhwc_silu; }
  bool ends_in_silu() const { return op == Op::group_nchw_silu || op == Op::group_nhwc_silu; }
  bool has_step() const { return op >= Op::rms_plus && op <= Op::group_nhwc_silu; }
  bool is_quantized() const { return op >= Op::rms_int8 && op <= Op::rms_q8_k; }
  bool is_centred() const {
    return op == Op::layer || op == Op::layer_backward || op == Op::gated_add_layer || is_group();
  }
  // One of the four functors over the last axis.
  bool is_plain() const { return op <= Op::rms_backward && inner == 1; }
  bool has_convention() const { return op == Op::llama || op == Op::gemma; }
  bool is_plain_or_convention() const { return is_plain() || has_convention(); }
  // Whether `out` is a tensor of x's shape and type, and nothing else is timed with it.
  bool writes_tensor() const { return op < Op::rms_int8 || has_convention(); }
  int tensors_read() const {
    return is_backward() || (op >= Op::add_rms && op <= Op::rms_gate) ? 2 : 1;
  }
  int tensors_written() const { return op == Op::add_rms || op == Op::gated_add_layer ? 2 : 1; }
};

struct Run {
  std::function<void()> call;             // what is timed; empty where the contender lacks the job
  std::function<void()> fetch = nullptr;  // copies a result that it holds elsewhere to job.out
  bool is_known_wrong = false;            // so that it is marked, but does not fail the run
};

enum class Kind {
  ours,
  own,       // a kernel of yours, which is always timed
  peer,      // what a user might pick instead: the lead is over the fastest of these
  baseline,  // other code that does the job
  floor,     // moves the job's bytes and computes nothing
  variant,   // another build or use of normkit, timed only with --variants
};

struct Contender {
  std::string name;
  Kind kind;
  Run (*prepare)(const Job&);  // set-up goes here, outside the timed loop
};

// Returns true, so that a file can enter its contender while initializing a constant.
bool enter(const Contender& contender);
const std::vector<Contender>& contenders();

// Calls function(T{}) with the element type.
template <class Function> auto with_type(Dtype dtype, Function function) {
  if (dtype == Dtype::f32) return function(float{});
  if (dtype == Dtype::f64) return function(double{});
  if (dtype == Dtype::f16) return function(normkit::float16{});
  return function(normkit::bfloat16{});
}

// The pass that follows the norm in rms_read.
void read_output(const Job& job);

}  // namespace bench
