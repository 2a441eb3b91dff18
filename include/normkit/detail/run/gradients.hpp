// Sums dweight and dbias over the groups. The groups are cut into slabs by their shape alone, and
// the slabs' totals are added in order, so no executor can change a bit.
#pragma once

#include "normkit/detail/run/tasks.hpp"

NORMKIT_BEGIN_DETAIL
// The backward's one allocation. It is made before anything is written.
struct Slabs {
  const std::size_t bytes;  // of one
  void* const memory;

  Slabs(std::size_t slab_bytes, Index count)
      : bytes(slab_bytes), memory(allocate(bytes * std::size_t(count) + tuning::cache_line)) {}
  Slabs(const Slabs&) = delete;
  ~Slabs() { ::operator delete(memory); }

  double* operator[](Index k) const {
    const auto skipped = std::size_t(bytes_before_line(memory)) + std::size_t(k) * bytes;
    return static_cast<double*>(static_cast<void*>(static_cast<char*>(memory) + skipped));
  }
  double* cleared(Index k) const { return static_cast<double*>(std::memset((*this)[k], 0, bytes)); }
};

// Rounds dense totals into the caller's view of a gradient, a contiguous run at a time.
template <class Real> void store_gradient(const Kernels<Real>& kernels, const OperandInfo& gradient,
                                          const double* totals) {
  const Layout& layout = *gradient.layout;
  const int last = layout.rank - 1;
  const Index run = layout.dense ? layout.size : layout.stride[last] == 1 ? layout.extent[last] : 1;
  for (Index done = 0; done < layout.size; done += run) {
    Index offset = 0;
    for (Index axis = last, rest = done; rest > 0; rest /= layout.extent[axis--])
      offset += rest % layout.extent[axis] * layout.stride[axis];
    if (gradient.storage == Storage::wide) {
      kernels.round_totals(totals + done, run, static_cast<Real*>(gradient.data) + offset,
                           gradient.adds);
      continue;
    }
    constexpr Index most = 512;
    Real rounded[most];
    for (Index i = 0; i < run; i += most) {
      const Index count = lesser(most, run - i);
      kernels.round_totals(totals + done + i, count, rounded, false);
      kernels.narrow[static_cast<int>(gradient.storage)](rounded, count, gradient.at(offset + i));
    }
  }
}

// Whether a backward of so many elements is cut into slabs even if it has few rows.
constexpr bool gets_thin_slabs(Index size) { return 2 * size >= tuning::parallel_elements; }

template <class Real> Index slab_count(const Operands& operands, const Plan& plan) {
  Index totals = 1;
  for (const OperandInfo& operand : operands) {
    if (operand.summed) totals = greater(totals, operand.layout->size);
  }
  const Index size = operands.of[0].layout->size;
  Index worthwhile = size / greater(tuning::task_elements, tuning::slab_rows * totals);
  const Index thin = lesser(size / (tuning::fewest_slab_rows * totals), tuning::most_thin_slabs);
  if (gets_thin_slabs(size)) worthwhile = greater(worthwhile, thin);
  return lesser(power_of_two_up_to(lesser(worthwhile, tuning::most_slabs)),
                units_of<Real>(plan, 1).count);
}

// Rows that make one slab and one partial sum need no totals, if the gradient can hold that sum.
inline bool can_sum_in_place(const OperandInfo& gradient, const Geometry& geometry) {
  return geometry.groups <= tuning::rows_per_flush && !gets_thin_slabs(geometry.x->size) &&
         gradient.shape == Shape::parameter && gradient.storage == Storage::wide &&
         !gradient.adds && gradient.layout->dense && gradient.layout->size == geometry.width;
}

// The same for all gradients of a plan, whose lines must be groups that share them.
inline bool can_sum_in_place(const Operands& operands, const Geometry& geometry, const Plan& plan) {
  bool can = plan.traversal <= Traversal::along && plan.outer.depth == 0;
  for (int k = 0; can && k < operands.count; ++k) {
    const OperandInfo& info = operands.of[k];
    can = !info.summed || (plan.neighbours.stride[k] == 0 && can_sum_in_place(info, geometry));
  }
  return can;
}

// Turns such gradients into outputs to which every row adds.
NORMKIT_NOINLINE inline void sum_in_place(Operands& operands) {
  for (int k = 0; k < operands.count; ++k) {
    OperandInfo& info = operands.of[k];
    if (!info.summed) continue;
    std::memset(info.data, 0, static_cast<std::size_t>(info.layout->size * info.element_bytes));
    info.summed = false, info.adds = info.in(operands.pipeline).adds = true;
  }
  operands.totals = 0;
}

// As in a GroupNorm of one sample, where each group has channels of its own.
inline bool has_disjoint_totals(const Operands& operands, const Plan& plan) {
  bool disjoint = plan.traversal != Traversal::rows && plan.outer.iterations(plan.outer.depth) == 1;
  for (int k = 0; k < operands.count; ++k)
    disjoint = disjoint && (!operands.of[k].summed || plan.neighbours.stride[k] != 0);
  return disjoint;
}

template <class Real> void sum_gradients(const PlannedCall<Real>& call, const Executor& executor) {
  const Operands& operands = call.operands;
  const Index size = operands.of[0].layout->size;
  const bool disjoint = size > 0 && has_disjoint_totals(operands, call.plan);
  const Index slabs = size == 0 || disjoint ? 0 : slab_count<Real>(operands, call.plan);
  const bool parallel = slabs > 1 && executor.takes(size, true);
  const bool by_rows = size > 0 && call.plan.traversal == Traversal::rows;
  const Index kept = parallel ? slabs : slabs > 1 ? 2 : 1;
  const Index partial = by_rows ? greater(operands.totals, padded(call.job.width)) : 0;
  const Slabs scratch(
      std::size_t(operands.totals) * sizeof(double) + std::size_t(partial) * sizeof(Real), kept);
  if (parallel)
    run_tasks(executor, slabs, [&](Index k) { traverse(call, scratch.cleared(k), k, slabs); });
  for (Index k = 0; !parallel && k < kept; ++k) scratch.cleared(k);
  if (disjoint) traverse_all(call, scratch[0], executor);
  const KernelScope scope(false);
  for (Index k = 0; k < slabs; ++k) {
    // One thread reuses the second slab: moving its totals clears them.
    double* const slab = scratch[lesser(k, kept - 1)];
    if (!parallel) traverse(call, slab, k, slabs);
    if (k > 0) call.kernels.move_totals(slab, operands.totals, scratch[0]);
  }
  for (const OperandInfo& operand : operands) {
    if (operand.summed) store_gradient(call.kernels, operand, scratch[0] + operand.totals);
  }
}
NORMKIT_END_DETAIL
