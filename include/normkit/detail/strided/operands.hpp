// The operands of a pipeline with their types erased, so that checks and traversals are compiled
// only once.
#pragma once

#include "normkit/detail/rows/totals.hpp"
#include "normkit/detail/stats/find.hpp"
#include "normkit/detail/strided/grid.hpp"

NORMKIT_BEGIN_DETAIL
// What an operand's type says.
struct OperandKind {
  int element_bytes;
  int covered;  // see values_covered
  Shape shape;
  bool written;

  bool is_parameter() const { return shape == Shape::parameter || shape == Shape::scalar; }
  bool is_quantized() const { return covered > 0 || element_bytes == 1; }
};

template <class T, Shape Kind> inline constexpr OperandKind kind_of{
    sizeof(T), values_covered<std::remove_const_t<T>>, Kind, !std::is_const_v<T>};

struct OperandInfo : Operand, OperandKind {
  std::int16_t place;  // of its Operand, in bytes from the start of the pipeline
  Pass first_pass;
  bool summed;   // a parameter's gradient whose elements have several terms each
  Index totals;  // where those of such a gradient start in a slab
  const char* name;

  char* at(Index offset) const { return static_cast<char*>(data) + offset * element_bytes; }
  Operand& in(void* pipeline) const {
    return *static_cast<Operand*>(static_cast<void*>(static_cast<char*>(pipeline) + place));
  }
  bool is_named(const char* as) const {
    return name[0] == as[0] && name[1] == as[1] && std::strcmp(name, as) == 0;
  }
  bool has_lines() const { return shape != Shape::per_group; }
  bool may_repeat() const { return !written && (is_parameter() || shape == Shape::broadcast); }
};

// How an output that should stream can do so. A cache line that is left unfinished, or that also
// takes ordinary stores, costs as much as dozens of whole ones (Zen 3). Only long lines, whose
// kernels align them, can keep such seams apart. A backward's partial sums must then be aligned
// too, for all lines at once.
NORMKIT_NOINLINE inline Stores stores_for_lines(const Operand& output, Index width, Index bytes,
                                                Index block_lanes, bool backward,
                                                Index step = most_lanes) {
  if (has_no_seams(output, width, bytes, step)) return Stores::seamless;
  const bool keeps_apart = width * bytes >= tuning::seamed_line_bytes &&
                           block_lanes * bytes >= tuning::cache_line &&
                           (!backward || output.pitch % (block_lanes / 2) == 0);
  return keeps_apart ? Stores::with_seams : Stores::cached;
}

// The same for this CPU's row kernel.
NORMKIT_NOINLINE inline Stores stores_for_rows(const Operand& output, const OperandKind& kind,
                                               Index width, bool backward) {
  if (kind.is_quantized()) return Stores::with_seams;
  const Index bytes = kind.element_bytes;
  const Index lanes = (current_tier() == Tier::avx512 ? 128 : 64) / greater<Index>(bytes, 4);
  // See backward_turns and forward_turns for the loops that stream each block.
  const bool goes_by_blocks = backward ? width * bytes >= tuning::narrowest_overlap_bytes
                                       : width * bytes < tuning::narrow_streamed_bytes;
  if (backward && !goes_by_blocks && bytes == 2) return Stores::cached;  // as their pairs are
  const Stores stores =
      stores_for_lines(output, width, bytes, lanes, backward,
                       goes_by_blocks ? most_lanes : sum_lanes<float>(false, Pass::measure));
  // A backward's long rows gain more from aligned loads.
  return backward && width * bytes >= tuning::seamed_line_bytes ? lesser(stores, Stores::with_seams)
                                                                : stores;
}

// With room for a whole block to run past the end, from any start.
constexpr Index padded(Index count) { return round_up(count, most_lanes) + most_lanes; }

// A visitor that lists what it visits. x comes first.
struct Operands : SkipsNone {
  using SkipsNone::operator();
  void* pipeline;
  std::size_t pipeline_bytes;
  const Operand* key_operand;  // the one whose order in memory the loops follow
  int key = 0, count = 0;
  Index totals = 0;  // of all summed gradients. A slab has these doubles, and then partial sums.
  OperandInfo* of;

  explicit Operands(OperandInfo* room) : of(room) {}

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(Tensor<T, Kind, Optional>& tensor, const char* name, Pass first) {
    append(tensor, kind_of<T, Kind>, name, first);
  }
  NORMKIT_NOINLINE void append(const Operand& operand, const OperandKind& kind, const char* name,
                               Pass first = Pass::write) {
    if (operand.layout == nullptr) return;
    const auto place = static_cast<std::int16_t>(address_of(&operand) - address_of(pipeline));
    const Index size = operand.layout->size;
    const bool summed =
        kind.written && kind.is_parameter() && (size != of[0].layout->size || size == 0);
    of[count] = {operand, kind, place, first, summed, totals, name};
    if (summed) totals += padded(size);
    if (&operand == key_operand) key = count;
    ++count;
  }

  // y or dx, or else x.
  int first_output() const {
    for (int k = 0; k < count; ++k) {
      if (of[k].written && of[k].shape == Shape::like_x) return k;
    }
    return 0;
  }

  const OperandInfo* begin() const { return of; }
  const OperandInfo* end() const { return of + count; }
};

// A task's own copy of the pipeline, whose operands it points at the lines that it works on.
class PipelineCopy {
 public:
  static constexpr std::size_t most_bytes = sizeof(Operand) * 2 * most_operands;

  explicit PipelineCopy(const Operands& operands) {
    std::memcpy(bytes_, operands.pipeline, operands.pipeline_bytes);
  }
  const void* get() const { return bytes_; }
  Operand& operator[](const OperandInfo& info) { return info.in(bytes_); }

 private:
  alignas(Operand) unsigned char bytes_[most_bytes];
};

// Across groups: the lines that make one leaf of a sum's tree, and its way up from there.
template <class Real> struct Branch {
  Index first, lines, step;
  Index lanes;
  Index ahead;       // from the first line's start to the first request
  Real* top;         // above the nodes that wait for their other half, each two rows of the strip
  int finished = 0;  // of those, by this leaf
  bool is_root = false;
  bool continues = false;   // from sums that wait at the top
  bool is_far = false;      // see request_line
  Index request_pitch = 0;  // between requests down a column, or 0 for those in the order of memory
};

struct Executor;
struct Offsets;
template <class Real> struct ChannelSums;
template <class Real> struct Tiles;
template <class Real> struct PlannedCall;

struct Stretch {
  Index first, count;
};

// `pipeline` also points to what a summing pass reads, which is its first part.
template <class Real> using TileKernel = void (*)(const void* pipeline, const Tile&, Stats<Real>&);
template <class Real> using SumAlong = void (*)(const void* pipeline, const Tile&,
                                                const Stats<Real>&, Stats<Real>& sums, Index first);
template <class Real>
using SumAcross = void (*)(const void* pipeline, const Branch<Real>&, Stats<Real>&);

// One backend's kernels for one pipeline. Those that it has no use for are null.
template <class Real> struct Kernels : Estimators<Real> {
  Index (*rows)(const void* pipeline, const Job<Real>&);
  Index (*heads)(const PlannedCall<Real>&, const Offsets& first, Index tokens);
  SumAlong<Real> sum_along[2];  // by Pass
  SumAcross<Real> sum_across[2], sum_channels;
  SumAlong<Real> sum_runs;
  TileKernel<Real> write_runs, write_channels, write_along, write_across, write_uniform_across;
  TileKernel<Real> write_as_rows;
  const void* row_passes;  // which that one calls
  Index block_lanes;       // of the tile kernels
  bool writes_columns;     // write_across and write_channels do not align their lines
  void (*spread)(Stats<Real>&, Index channels, const Stretch&, unsigned wanted);
  void (*add_channels)(ChannelSums<Real>&, const Stretch&, Index in_group, const StripRows<Real>&,
                       const Real* weights);
  // From lines that lie side by side, and to them.
  void (*transpose[2])(const Grid& woven, const Grid& plain, Index lines, Index count);
  void (*move_partial)(Real* partial, Index count, double* totals);
  void (*move_totals)(double* partial, Index count, double* totals);
  void (*add_terms)(const Real* terms, Index count, Real* sums);
  void (*add_runs)(const Real* terms, Index pitch, Index runs, Index count, double*, Index step);
  void (*round_totals)(const double* totals, Index count, Real* to, bool adds);
  // By Storage. Tile kernels that are `widened` are given 16-bit operands as copies in float.
  void (*widen[3])(const void* from, Index count, void* to);
  void (*narrow[3])(const void* from, Index count, void* to);
  bool widened;
  bool drops_values;  // the sums are those of a centred norm, though the groups are not
  Index chunk[2];     // of the sums, by Pass
  // Only the pipelines that need these five compile them.
  void (*sum_gradients)(const PlannedCall<Real>&, const Executor&);
  void (*walk_heads)(const PlannedCall<Real>&, double* slab, Index share, Index shares);
  void (*walk_channels)(const PlannedCall<Real>&, double* slab, Index share, Index shares);
  void (*walk_runs)(const PlannedCall<Real>&, double* slab, Index share, Index shares);
  void (*write_buffered)(Tiles<Real>&);
  int phases;
  bool surveys;
  RowKind row_kind;
  RowWidths row_widths;
};
NORMKIT_END_DETAIL
