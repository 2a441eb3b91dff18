// One call with its types erased, so that checks and planning are compiled only once.
#pragma once

#include "normkit/detail/kernels/types.hpp"
#include "normkit/detail/plan/layout.hpp"

namespace normkit::detail {

enum class Family { layer, rms, group, scale };

NORMKIT_NO_SYMBOL constexpr bool is_centred(Family family) {
  return family == Family::layer || family == Family::group;
}

// What a functor holds.
struct Settings {
  double epsilon;
  Index first_axis;  // GroupNorm keeps its channel axis in both
  Index last_axis;
  Index channel_groups;
  bool round_before_weight;
  bool one_plus_weight;
};

// What an executor is given to call.
class Task {
 public:
  NORMKIT_NO_SYMBOL Task(void (*run)(const void*, std::size_t), const void* work)
      : run_(run), work_(work) {}
  NORMKIT_NO_SYMBOL void operator()(std::size_t index) const noexcept { run_(work_, index); }

 private:
  void (*run_)(const void*, std::size_t);
  const void* work_;
};

inline namespace NORMKIT_BUILD {

struct Operand {
  char* data;
  const Layout* layout;  // null for an absent argument
  Index element_bytes;
};

struct Executor {
  void (*run)(const void* executor, std::size_t count, const Task& task);  // null without one
  const void* executor;
  Index fewest_elements;
};

// What is fixed by the types of a call.
struct Form {
  Family family;
  bool backward;
  Source source;
  Sink sink;
};

// A sharded norm runs one half of the work in each call.
enum class Phase { whole, moments, gradient_sums, apply };

// A bit for each tensor or statistic that a call writes.
constexpr unsigned tensor_outputs(bool backward) {
  return 1U << role::out | 1U << role::side | 1U << role::dweight | 1U << role::dbias |
         (backward ? 0 : 1U << role::mean | 1U << role::rstd);
}

struct Call {
  Form form;
  Phase phase;
  bool accumulate;
  const Settings* settings;
  double alpha;
  Executor executor;
  const void* exchange;  // points to an Exchange<Real> in any phase but the whole
  unsigned present;      // a bit for each role; the other operands have only a null `data`
  Operand operand[role::all];

  bool has(int which) const { return ((present >> which) & 1U) != 0; }
  char* data(int which) const { return operand[which].data; }
  const Layout& layout(int which) const { return *operand[which].layout; }

  // A bit for each role that the call writes.
  unsigned outputs() const {
    unsigned roles = tensor_outputs(form.backward);
    if (quantizes(form.sink) || phase == Phase::moments) roles |= 1U << role::packed;
    if (phase == Phase::gradient_sums) roles |= 1U << role::sums;
    return roles & present;
  }

  NORMKIT_COLD const char* name() const {
    constexpr const char* names[][2] = {{"LayerNorm", "LayerNormBackward"},
                                        {"RMSNorm", "RMSNormBackward"},
                                        {"GroupNorm", "GroupNormBackward"},
                                        {"ScaleNorm", "ScaleNormBackward"}};
    return names[static_cast<int>(form.family)][form.backward ? 1 : 0];
  }

  NORMKIT_COLD const char* name(int which) const {
    const bool scales = form.family == Family::scale;
    if (form.sink == Sink::product && which >= role::product_bias) {
      return which == role::matrix ? "the matrix" : "the product's bias";
    }
    switch (which) {
      case role::x: return "x";
      case role::other:
        return form.backward ? "dy" : form.source == Source::gate ? "z" : "residual";
      case role::addend: return "the added gradient";
      case role::out: return form.backward ? "dx" : "y";
      case role::side: return form.backward ? "dresidual" : "sum";
      case role::weight: return scales ? "gain" : "weight";
      case role::bias: return "bias";
      case role::dweight: return scales ? "dgain" : "dweight";
      case role::dbias: return "dbias";
      case role::mean: return "mean";
      case role::rstd: return "rstd";
      case role::sums: return "sums";
      default:
        return form.sink == Sink::int8 ? "scales" : form.sink == Sink::q8_0 ? "blocks" : "moments";
    }
  }
};

// The axes of x that are normalized, and the sizes that follow from them.
struct Geometry {
  int first;
  int last;
  Index groups;
  Index width;
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
