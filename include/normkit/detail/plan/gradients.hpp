// Sums dweight and dbias over the groups. The groups are cut into slabs by their shape alone, and
// the slabs' totals are added in order, so no executor can change a bit.
#pragma once

#include <new>

#include "normkit/detail/plan/traverse.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// The backward's one allocation. It is made before anything is written.
template <class Real> class GradientScratch {
 public:
  GradientScratch(const Call& call, Index row_width, Index slabs) {
    for (int k = 0; k < 2; ++k) {
      const bool wanted = call.has(role::dweight + k);
      totals_bytes_[k] = wanted ? padded(call.layout(role::dweight + k).size, sizeof(double)) : 0;
      partial_bytes_[k] = wanted && row_width > 0 ? padded(row_width, sizeof(Real)) : 0;
      slab_bytes_ += totals_bytes_[k] + partial_bytes_[k];
    }
    memory_ = ::operator new(slab_bytes_* static_cast<std::size_t>(slabs) + tuning::cache_line);
  }
  GradientScratch(const GradientScratch&) = delete;
  GradientScratch& operator=(const GradientScratch&) = delete;
  ~GradientScratch() { ::operator delete(memory_); }

  Slab<Real> slab(Index index) const {
    char* next = start(index);
    Slab<Real> slab{};
    for (int k = 0; k < 2; ++k) {
      if (totals_bytes_[k] > 0) slab.totals[k] = static_cast<double*>(static_cast<void*>(next));
      next += totals_bytes_[k];
      if (partial_bytes_[k] > 0) slab.partial[k] = static_cast<Real*>(static_cast<void*>(next));
      next += partial_bytes_[k];
    }
    return slab;
  }
  void clear(Index index) const { std::memset(start(index), 0, slab_bytes_); }

 private:
  // With room for whole blocks to run past the end, from any start within a cache line.
  static std::size_t padded(Index count, std::size_t element_bytes) {
    return static_cast<std::size_t>(padded_lanes(count) + Index{2} * tuning::lanes) * element_bytes;
  }
  char* start(Index index) const {
    const auto skipped = (0 - reinterpret_cast<std::uintptr_t>(memory_)) % tuning::cache_line;
    return static_cast<char*>(memory_) + skipped + static_cast<std::size_t>(index) * slab_bytes_;
  }

  std::size_t totals_bytes_[2];
  std::size_t partial_bytes_[2];
  std::size_t slab_bytes_ = 0;
  void* memory_;
};

// Rounds dense totals into the caller's view of a gradient.
template <class Real> void store_gradient(const Work<Real>& work, int which, const double* totals) {
  const Layout& layout = work.call.layout(which);
  const Stage<Real> stage{work.call, work.kernels};
  const Index run = layout.dense ? layout.size : layout.extent[layout.rank - 1];
  const Index step = layout.dense ? 1 : layout.stride[layout.rank - 1];
  typename Stage<Real>::Buffer buffer;
  for (Index done = 0; done < layout.size;) {
    const int count = static_cast<int>(lesser<Index>(Stage<Real>::capacity, run - done % run));
    Index offset = 0;
    for (Index axis = layout.rank - 1, rest = done; rest > 0; rest /= layout.extent[axis--]) {
      offset += rest % layout.extent[axis] * layout.stride[axis];
    }
    if (work.job.accumulate) stage.read(which, offset, step, count, buffer.values);
    work.kernels.round_totals(totals + done, buffer.values, count, work.job.accumulate);
    stage.write(which, offset, step, count, buffer.values);
    done += count;
  }
}

template <class Real> Index slab_count(const Call& call, const Plan& plan) {
  Index totals = 1;
  for (int which = role::dweight; which <= role::dbias; ++which) {
    if (call.has(which)) totals = greater(totals, call.layout(which).size);
  }
  const Index elements = greater(tuning::task_elements, tuning::slab_rows * totals);
  return lesser(share_count(lesser(call.layout(role::x).size / elements, tuning::most_slabs)),
                units_of<Real>(plan).count);
}

// A single group with a gradient for each of its elements has nothing to sum.
inline bool writes_gradients_directly(const Call& call, const Geometry& geometry) {
  for (int which = role::dweight; which <= role::dbias; ++which) {
    if (call.has(which) && !(call.layout(which).dense && call.layout(which).size == geometry.width))
      return false;
  }
  return geometry.groups == 1;
}

template <class Real> NORMKIT_NOINLINE void sum_gradients(const Work<Real>& work, bool empty) {
  const Call& call = work.call;
  const Index slabs = empty ? 0 : slab_count<Real>(call, work.plan);
  const bool parallel = slabs > 1 && runs_in_parallel(call);
  const bool by_rows = !empty && work.plan.traversal == Traversal::rows;
  const GradientScratch<Real> scratch(call, by_rows ? work.plan.geometry.width : 0,
                                      parallel    ? slabs
                                      : slabs > 1 ? 2
                                                  : 1);
  if (parallel) {
    run_tasks(call.executor, slabs, [&](Index index) {
      scratch.clear(index);
      traverse<true, Sink::plain>(work, scratch.slab(index), index, slabs);
    });
  } else {
    for (Index index = 0; index < (slabs > 1 ? 2 : 1); ++index) scratch.clear(index);
  }
  const Slab<Real> all = scratch.slab(0);
  for (Index index = 0; index < slabs; ++index) {
    // One thread reuses the second slab: moving its totals clears them.
    const Slab<Real> slab = scratch.slab(parallel ? index : lesser<Index>(index, 1));
    if (!parallel) traverse<true, Sink::plain>(work, slab, index, slabs);
    for (int k = 0; index > 0 && k < 2; ++k) {
      if (all.totals[k] == nullptr) continue;
      work.kernels.move_totals(slab.totals[k], call.layout(role::dweight + k).size, all.totals[k],
                               1);
    }
  }
  for (int k = 0; k < 2; ++k) {
    if (all.totals[k] != nullptr) store_gradient(work, role::dweight + k, all.totals[k]);
  }
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
