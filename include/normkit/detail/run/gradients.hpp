// Sums dweight and dbias over the groups. The groups are cut into slabs by their shape alone, and
// the slabs' totals are added in order, so no executor can change a bit.
#pragma once

#include <new>

#include "normkit/detail/run/tasks.hpp"

NORMKIT_BEGIN_DETAIL
// The backward's one allocation. It is made before anything is written.
template <class Real> class GradientScratch {
 public:
  GradientScratch(const Operands& operands, Index row_width, Index slabs)
      : operands_(operands), partial_bytes_(row_width > 0 ? padded(row_width, sizeof(Real)) : 0) {
    for (const OperandInfo& operand : operands) {
      if (operand.summed)
        slab_bytes_ += padded(operand.layout->size, sizeof(double)) + partial_bytes_;
    }
    memory_ = ::operator new(slab_bytes_* static_cast<std::size_t>(slabs) + tuning::cache_line);
  }
  GradientScratch(const GradientScratch&) = delete;
  GradientScratch& operator=(const GradientScratch&) = delete;
  ~GradientScratch() { ::operator delete(memory_); }

  Slab<Real> slab(Index index) const {
    char* next = start(index);
    Slab<Real> slab{};
    for (int k = 0; k < operands_.count; ++k) {
      if (!operands_.of[k].summed) continue;
      slab.totals[k] = static_cast<double*>(static_cast<void*>(next));
      next += padded(operands_.of[k].layout->size, sizeof(double));
      slab.partial[k] = static_cast<Real*>(static_cast<void*>(next));
      next += partial_bytes_;
    }
    return slab;
  }
  void clear(Index index) const { std::memset(start(index), 0, slab_bytes_); }

 private:
  // With room for a whole block to run past the end, from any start.
  static std::size_t padded(Index count, std::size_t element_bytes) {
    return static_cast<std::size_t>(round_up(count, most_lanes) + most_lanes) * element_bytes;
  }
  char* start(Index index) const {
    const auto skipped = (0 - address_of(memory_)) % tuning::cache_line;
    return static_cast<char*>(memory_) + skipped + static_cast<std::size_t>(index) * slab_bytes_;
  }

  const Operands& operands_;
  std::size_t partial_bytes_;
  std::size_t slab_bytes_ = 0;
  void* memory_;
};

// Rounds dense totals into the caller's view of a gradient, a contiguous run at a time.
template <class Real> void store_gradient(const Kernels<Real>& kernels, const OperandInfo& gradient,
                                          const double* totals) {
  const Layout& layout = *gradient.layout;
  const int last = layout.rank - 1;
  const Index run = layout.dense ? layout.size : layout.stride[last] == 1 ? layout.extent[last] : 1;
  for (Index done = 0; done < layout.size; done += run) {
    Index offset = 0;
    for (Index axis = last, rest = done; rest > 0; rest /= layout.extent[axis--]) {
      offset += rest % layout.extent[axis] * layout.stride[axis];
    }
    void* const to = gradient.data + offset * gradient.element_bytes;
    if (gradient.storage == Storage::wide) {
      kernels.round_totals(totals + done, run, static_cast<Real*>(to), gradient.adds);
      continue;
    }
    constexpr Index most = 512;
    Real rounded[most];
    for (Index i = 0; i < run; i += most) {
      const Index count = lesser(most, run - i);
      kernels.round_totals(totals + done + i, count, rounded, false);
      kernels.narrow[static_cast<int>(gradient.storage)](rounded, count,
                                                         static_cast<char*>(to) + 2 * i);
    }
  }
}

template <class Real> Index slab_count(const Operands& operands, const Plan& plan) {
  Index totals = 1;
  for (const OperandInfo& operand : operands) {
    if (operand.summed) totals = greater(totals, operand.layout->size);
  }
  const Index size = operands.of[0].layout->size;
  Index worthwhile = size / greater(tuning::task_elements, tuning::slab_rows * totals);
  if (2 * size >= tuning::parallel_elements)
    worthwhile = greater(
        worthwhile, lesser(size / (tuning::fewest_slab_rows * totals), tuning::most_thin_slabs));
  return lesser(power_of_two_up_to(lesser(worthwhile, tuning::most_slabs)),
                units_of<Real>(plan, 1).count);
}

// As in a GroupNorm of one sample, where each group has channels of its own.
inline bool has_disjoint_totals(const Operands& operands, const Plan& plan) {
  bool disjoint = plan.traversal != Traversal::rows && plan.outer.iterations(plan.outer.depth) == 1;
  for (int k = 0; k < operands.count; ++k)
    disjoint = disjoint && (!operands.of[k].summed || plan.neighbours.stride[k] != 0);
  return disjoint;
}

template <class Real>
NORMKIT_NOINLINE void sum_gradients(const PlannedCall<Real>& call, const Executor& executor) {
  const Operands& operands = call.operands;
  const Index size = operands.of[0].layout->size;
  const bool disjoint = size > 0 && has_disjoint_totals(operands, call.plan);
  const Index slabs = size == 0 || disjoint ? 0 : slab_count<Real>(operands, call.plan);
  const bool parallel = slabs > 1 && executor.takes(size, true);
  const bool by_rows = size > 0 && call.plan.traversal == Traversal::rows;
  const Index kept = parallel ? slabs : slabs > 1 ? 2 : 1;
  const GradientScratch<Real> scratch(operands, by_rows ? call.job.width : 0, kept);
  if (parallel) {
    run_tasks(executor, slabs, [&](Index index) {
      scratch.clear(index);
      traverse(call, scratch.slab(index), index, slabs);
    });
  } else {
    for (Index index = 0; index < kept; ++index) scratch.clear(index);
  }
  const Slab<Real> all = scratch.slab(0);
  if (disjoint) traverse_all(call, all, executor);
  for (Index index = 0; index < slabs; ++index) {
    // One thread reuses the second slab: moving its totals clears them.
    const Slab<Real> slab = scratch.slab(lesser(index, kept - 1));
    if (!parallel) traverse(call, slab, index, slabs);
    for (int k = 0; index > 0 && k < operands.count; ++k) {
      if (!operands.of[k].summed) continue;
      call.kernels.move_totals(slab.totals[k], operands.of[k].layout->size, all.totals[k]);
    }
  }
  for (int k = 0; k < operands.count; ++k) {
    if (operands.of[k].summed) store_gradient(call.kernels, operands.of[k], all.totals[k]);
  }
}
NORMKIT_END_DETAIL
