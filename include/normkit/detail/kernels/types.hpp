// What the plan hands to the kernels. Nothing here depends on an instruction set.
#pragma once

#include "normkit/detail/simd/targets.hpp"

namespace normkit::detail {

// The part that each argument plays in a call.
namespace role {
enum : int {
  // Shaped like x.
  x,
  other,   // the residual, the gate, or dy
  addend,  // what the backward adds to dx
  out,     // y or dx
  side,    // the second output: the stored sum, or the residual's gradient
  // Shaped like parameters.
  weight,
  bias,
  dweight,
  dbias,
  tensors,
  // Dense, with an entry for each group.
  mean = tensors,
  rstd,
  packed,  // int8 scales, Q8_0 blocks, or the moments of a sharded norm
  sums,    // the gradient sums of a sharded norm
  all,
  // A following product lends these two to its own inputs.
  product_bias = packed,
  matrix = sums,
  // Loops carry the strides of the tensors, and that of the group's index.
  group = tensors,
  strided
};
}  // namespace role

enum class Source { plain, add, gate };
enum class Sink { plain, int8, q8_0, product };  // a product's kernels write plain panels

NORMKIT_NO_SYMBOL constexpr bool quantizes(Sink sink) {
  return sink == Sink::int8 || sink == Sink::q8_0;
}

// Everything that one instantiation of the kernels is fixed to. An absent tensor has type void.
template <class RealType, bool Centred, bool Backward, Source From, Sink To, class XType,
          class OtherType, class AddendType, class OutType, class SideType, class WeightType,
          class BiasType, class DweightType, class DbiasType>
struct Signature {
  using Real = RealType;
  static constexpr bool centred = Centred;
  static constexpr bool backward = Backward;
  static constexpr Source source = From;
  static constexpr Sink sink = To;
  using X = XType;
  using Other = OtherType;
  using Addend = AddendType;
  using Out = OutType;
  using Side = SideType;
  using Weight = WeightType;
  using Bias = BiasType;
  using Dweight = DweightType;
  using Dbias = DbiasType;
};

inline constexpr int q8_0_values = 32;
inline constexpr int q8_0_bytes = 34;

inline namespace NORMKIT_BUILD {

inline Index padded_lanes(Index lanes) { return divide_up(lanes, tuning::lanes) * tuning::lanes; }

// A group's sums, over d = x * scale - pivot and g = dy * gain * weight.
namespace term {
enum : int { squares, values, products, gradients, count };
}

constexpr bool uses_term(bool centred, bool backward, int which) {
  return (centred || which == term::squares || which == term::products) &&
         (backward || which == term::squares || which == term::values);
}

// The state of a batch of groups between measuring and writing, one lane for each.
// A normalized value is n = (x * scale - pivot) * slope + shift, and
// dx = (g - gradient_mean - n * projection) * factor.
template <class Real> struct alignas(tuning::cache_line) GroupBatch {
  static constexpr int capacity = tuning::strip_bytes / sizeof(Real);
  static constexpr int blocks = capacity / tuning::lanes;
  enum Coefficient {
    scale,  // powers of two that keep the sums in range, and 1 for ordinary values
    gain,
    minus_pivot,
    unit,  // what d is multiplied by in the products
    slope,
    shift,
    gradient_mean,
    minus_projection,
    factor,
    coefficients
  };

  Real sum[term::count][std::size_t{capacity}];
  Real of[coefficients][std::size_t{capacity}];
  unsigned doubtful[std::size_t{blocks}];  // a bit for each group whose sums cannot be trusted

  bool is_doubtful(int lane) const {
    return ((doubtful[lane / tuning::lanes] >> (lane % tuning::lanes)) & 1U) != 0;
  }
  void set_doubtful(int lane) { doubtful[lane / tuning::lanes] |= 1U << (lane % tuning::lanes); }
};

// The indices of a batch's groups.
struct GroupRange {
  Index first;
  Index stride;
  int count;

  Index operator[](int lane) const { return first + lane * stride; }
};

// Sums at least the doubtful groups again, with their current scale, pivot, gain and unit.
struct Remeasure {
  void (*run)(void* traversal);
  void* traversal;

  void operator()() const { run(traversal); }
};

// What is the same for all groups of a call.
template <class Real> struct Job {
  double epsilon;
  Index width;
  Real inverse_count;
  Real centring;  // a pivot is good while mean(d)^2 * centring <= mean(d^2)
  Real alpha;
  bool centred;
  bool backward;
  bool round_before_weight;
  bool one_plus_weight;
  bool accumulate;
  bool prefetch;  // the tensors do not fit in L2
  bool stream;    // nor can the output stay in L3
  bool measures;  // the halves of a sharded norm clear one or both of these
  bool writes;
  Real* mean;  // written by the forward, read by the backward
  Real* rstd;
  void* packed;
  void* sums;
  // Turns sums into coefficients, and says whether any group is doubtful.
  bool (*settle)(const Job&, GroupBatch<Real>&, const GroupRange&);
  // Set by a sharded call: takes the place of settle and its rare paths.
  void (*exchange)(const Job&, GroupBatch<Real>&, const GroupRange&, Remeasure);
};

// Evenly spaced groups, each contiguous in every x-shaped tensor.
template <class Real> struct Rows {
  void* data[role::tensors];
  Index stride[role::strided];  // from row to row
  const Index* step;            // within a row: 1, or 0 for a parameter that repeats along it
  Index first_group;
  Index count;
  Index width;
  // For dweight and dbias: zeroed and padded fp32 rows, and the totals that they are moved to.
  // Without them, a single row writes its gradients straight to `data`.
  Real* partial[2];
  double* totals[2];

  template <class T> NORMKIT_INLINE T* at(int which, Index row) const {
    if constexpr (std::is_void_v<T>) {
      return nullptr;
    } else {
      return static_cast<T*>(data[which]) + row * stride[which];
    }
  }
};

// Up to 16 contiguous lines: a tensor's own memory, or a copy converted to Real.
template <class Real> struct Plane {
  Real* data;
  Index pitch;
  bool repeats;         // one value (for a gradient, one block of sums) serves a whole line
  bool halves = false;  // `data` really points to 16-bit elements of x's type
};

// "Along" a group, a tile is one line of it. "Across" groups, each lane is a group of its own.
template <class Real> struct Tile {
  Plane<Real> plane[role::tensors];
  int lines;
  int lanes;
  Index ahead;  // elements from this tile to one that is worth prefetching
  bool streaming;
};

// Compensated running sums, for each term and lane.
template <class Real> struct alignas(tuning::cache_line) Totals {
  Real of[term::count][std::size_t{GroupBatch<Real>::capacity}];
};

// One backend's kernels for one signature.
template <class Real> struct Kernels {
  using Measure = void (*)(const Job<Real>&, const Tile<Real>&, const GroupBatch<Real>&,
                           Totals<Real>&, Totals<Real>& errors, Index start);
  using Write = void (*)(const Job<Real>&, const Tile<Real>&, const GroupBatch<Real>&);

  void (*rows)(const Job<Real>&, const Rows<Real>&);
  void (*open)(const Job<Real>&, GroupBatch<Real>&, const GroupRange&);
  bool (*settle)(const Job<Real>&, GroupBatch<Real>&, const GroupRange&);
  Measure measure_along;
  Measure measure_across;
  Write write_along;
  Write write_across;
  void (*end_streaming)();
  void (*add_lines)(Real* to, const Real* from, int count);
  void (*sum_blocks)(const Real* blocks, int count, Real* results);
  void (*widen[role::tensors])(const void* from, Real* to, int count);
  void (*narrow[role::tensors])(const Real* from, void* to, int count);
  unsigned halves;  // a bit for each 16-bit tensor that the tile kernels can convert themselves

  void (*combine)(const Job<Real>&, const Tile<Real>&);  // a fused source

  void (*move_to_totals)(Real* partial, Index count, double* totals, Index step);
  void (*move_totals)(double* partial, Index count, double* totals, Index step);
  void (*round_totals)(const double* totals, Real* values, int count, bool add);

  float (*peak)(const float* values, Index count, float so_far);
  float (*quantize)(const float* values, Index count, float peak, void* to);
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
