// The operands of a pipeline with their types erased, so that checks and traversals are compiled
// only once.
#pragma once

#include "normkit/detail/rows/totals.hpp"
#include "normkit/detail/stats/find.hpp"

NORMKIT_BEGIN_DETAIL
// What an operand's type says.
struct OperandKind {
  Index element_bytes;
  Index covered;  // see values_covered
  Storage storage;
  Shape shape;
  bool written;
};

template <class T, Shape Kind> inline constexpr OperandKind kind_of{
    sizeof(T), values_covered<std::remove_const_t<T>>, storage_of<T>, Kind, !std::is_const_v<T>};

struct OperandInfo : OperandKind {
  const char* name;
  char* data;
  const Layout* layout;
  Index place;  // of its Operand, in bytes from the start of the pipeline
  Pass first_pass;
  bool adds;
  bool summed;  // a parameter's gradient whose elements have several terms each
  bool streams;

  bool has_lines() const { return shape != Shape::per_group; }
  bool is_parameter() const { return shape == Shape::parameter || shape == Shape::scalar; }
};

// One walk over a pipeline's operands, compiled once for each pipeline, serves all of these.
struct AnyVisitor : SkipsNone {
  using SkipsNone::operator();
  void (*add)(AnyVisitor&, Operand&, const OperandKind&, const char* name, Pass first);

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(Tensor<T, Kind, Optional>& tensor, const char* name, Pass first) {
    add(*this, tensor, kind_of<T, Kind>, name, first);
  }
};

using Walk = void (*)(void* pipeline, AnyVisitor&);
template <class P> NORMKIT_NOINLINE void walk_operands(void* pipeline, AnyVisitor& visitor) {
  static_cast<P*>(pipeline)->visit(visitor);
}

// A visitor that lists what it visits. x comes first.
struct Operands : AnyVisitor {
  const void* pipeline;
  std::size_t pipeline_bytes;
  const Operand* key_operand;  // the one whose order in memory the loops follow
  Traffic traffic{};
  int key = 0;
  int count = 0;
  OperandInfo of[most_operands];

  Operands()
      : AnyVisitor{
            {},
            [](AnyVisitor& self, Operand& operand, const OperandKind& kind, const char* name,
               Pass first) { static_cast<Operands&>(self).append(operand, kind, name, first); }} {}

  NORMKIT_NOINLINE void append(const Operand& operand, const OperandKind& kind, const char* name,
                               Pass first) {
    if (operand.layout == nullptr) return;
    const auto place = static_cast<Index>(address_of(&operand) - address_of(pipeline));
    const Index size = (count == 0 ? operand.layout : of[0].layout)->size;
    OperandInfo& info = of[count] = {kind,           name,  static_cast<char*>(operand.data),
                                     operand.layout, place, first,
                                     operand.adds,   false, operand.streams};
    info.summed = info.written && info.is_parameter() && (info.layout->size != size || size == 0);
    if (&operand == key_operand) key = count;
    ++count;
  }

  const OperandInfo* begin() const { return of; }
  const OperandInfo* end() const { return of + count; }
};

inline Operand& operand_in(void* pipeline, const OperandInfo& info) {
  return *static_cast<Operand*>(static_cast<void*>(static_cast<char*>(pipeline) + info.place));
}

// A task's own copy of the pipeline, whose operands it points at the lines that it works on.
class PipelineCopy {
 public:
  static constexpr std::size_t most_bytes = (most_operands + 4) * sizeof(Operand);

  explicit PipelineCopy(const Operands& operands) {
    std::memcpy(bytes_, operands.pipeline, operands.pipeline_bytes);
  }
  const void* get() const { return bytes_; }
  Operand& operator[](const OperandInfo& info) { return operand_in(bytes_, info); }

 private:
  alignas(Operand) unsigned char bytes_[most_bytes];
};

// Across groups: the lines that make one leaf of a sum's tree, and its way up from there.
template <class Real> struct Branch {
  static constexpr Index node = term::all * Index{Stats<Real>::capacity};

  Index first, end, step;
  Index lanes;
  Real* top;     // the place above the nodes that wait for their other half
  int finished;  // of those, by this leaf
  bool is_root;
};

// `pipeline` also points to what a summing pass reads, which is its first part.
template <class Real> using TileKernel = void (*)(const void* pipeline, const Tile&, Stats<Real>&);

// One backend's kernels for one pipeline. Those that it has no use for are null.
template <class Real> struct Kernels {
  Index (*rows)(const void* pipeline, const Job<Real>&, const GroupRange&);
  TileKernel<Real> sum_along[2];  // by Pass
  void (*sum_across[2])(const void* pipeline, const Branch<Real>&, Stats<Real>&);
  TileKernel<Real> write_along, write_across;
  void (*spread)(const Stats<Real>&, Index count, Index channels, Stats<Real>& to);
  void (*reset)(Stats<Real>&, Index count);
  decltype(GroupBatch<Real>::find_stats) find_stats;
  decltype(GroupBatch<Real>::find_gradient_means) find_gradient_means;
  void (*move_partial)(Real* partial, Index count, double* totals);
  void (*move_totals)(double* partial, Index count, double* totals);
  void (*add_runs)(const Real* terms, Index pitch, Index runs, Index count, double* totals,
                   Index step);
  void (*round_totals)(const double* totals, Index count, Real* to, bool adds);
  // By Storage. Tile kernels that are `widened` are given 16-bit operands as copies in float.
  void (*widen[3])(const void* from, Index count, void* to);
  void (*narrow[3])(const void* from, Index count, void* to);
  bool widened;
  Index sum_lanes[2];  // by Pass
  bool buffered, surveys, uses_stash;
};
NORMKIT_END_DETAIL
