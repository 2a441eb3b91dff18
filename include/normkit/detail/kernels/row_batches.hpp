// The order of work on contiguous rows, for both norms and both directions. Rows go in batches,
// which share one reduction and one square root, and one batch is written while the next
// is measured. The loops over elements are in row_loops.inc.
#pragma once

#include "normkit/detail/kernels/rare_paths.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// Some rows of two batches: one that is being written, and the next, which is being measured. A
// row's lane is its place in its batch. Where only one of the two is done, both starts are its own.
struct Sweep {
  Index written_start;
  Index measured_start;
  int first_lane;
  int end_lane;
  bool writes;
  bool measures;
};

template <class Real> struct RowState {
  static constexpr Index spacing = Index{tuning::lanes} * tuning::lanes;

  GroupBatch<Real> groups;
  Real totals[term::count * spacing];  // a block for each term and row
  Real errors[term::count * spacing];
  const Job<Real>* job;
  const Rows<Real>* rows;
  void* stash;
  Index measured_start;
  int measured_count;
};

// One backend's loops for one signature.
template <class Real> struct RowLoops {
  void (*sweep[2])(RowState<Real>&, const Sweep&);  // indexed by whether the rows are usual
  void (*sweep_short)(RowState<Real>&, const Sweep&);
  void (*remeasure)(RowState<Real>&, int lane);
  void (*prepare)(RowState<Real>&, const GroupRange*);
  void (*flush_gradients)(const Rows<Real>&);
  Index input_bytes;  // for one column
  bool stashes;       // so a batch must be written before the next is measured
};

template <class Real> class RowBatches {
 public:
  NORMKIT_NOINLINE static void run(const Job<Real>& job, const Rows<Real>& rows,
                                   const RowLoops<Real>& loops, void* stash, bool usual) {
    RowBatches batches(job, rows, loops, stash);
    RowState<Real>& state = batches.state_;
    for (bool rescaled = false;;) {
      const int to_write = job.writes ? state.measured_count : 0;
      const Index next = state.measured_start += state.measured_count;
      state.measured_count = static_cast<int>(lesser<Index>(batches.batch_, rows.count - next));
      batches.sweep(to_write, job.measures ? state.measured_count : 0, usual && !rescaled);
      if (job.backward && to_write > 0 &&
          (next % tuning::rows_per_flush == 0 || next == rows.count)) {
        loops.flush_gradients(rows);
      }
      if (state.measured_count == 0) return;

      const Index stride = rows.stride[role::group];
      const GroupRange range{rows.first_group + next * stride, stride, state.measured_count};
      loops.prepare(state, &range);
      rescaled = conclude(job, state.groups, range, {&remeasure, &batches});
    }
  }

 private:
  // The batch is a power of two, so that one ends wherever the parameter gradients are flushed.
  RowBatches(const Job<Real>& job, const Rows<Real>& rows, const RowLoops<Real>& loops, void* stash)
      : loops_(loops), batch_(tuning::lanes) {
    const int fewest = loops.stashes ? 1 : tuning::fewest_batch_rows;
    while (batch_ > fewest && batch_ * rows.width * loops.input_bytes > tuning::batch_bytes)
      batch_ /= 2;
    state_.job = &job;
    state_.rows = &rows;
    state_.stash = stash;
    state_.measured_start = 0;
    state_.measured_count = 0;
    // The first sweep loads these, though it writes nothing.
    for (auto& coefficient : state_.groups.of)
      std::memset(coefficient, 0, sizeof(Real) * tuning::lanes);
  }

  void sweep(int to_write, int to_measure, bool usual) {
    const Index measured = state_.measured_start;
    const Index written = measured - to_write;
    const int both = loops_.stashes ? 0 : lesser(to_write, to_measure);
    if (both > 0) {
      const Job<Real>& job = *state_.job;
      const bool is_short =
          usual && job.width < tuning::aligned_store_width && !job.prefetch && !job.stream;
      (is_short ? loops_.sweep_short : loops_.sweep[usual])(
          state_, {written, measured, 0, both, true, true});
    }
    if (to_write > both)
      loops_.sweep[usual](state_, {written, written, both, to_write, true, false});
    if (to_measure > both)
      loops_.sweep[usual](state_, {measured, measured, both, to_measure, false, true});
  }

  static void remeasure(void* self) {
    auto& batches = *static_cast<RowBatches*>(self);
    RowState<Real>& state = batches.state_;
    for (int lane = 0; lane < state.measured_count; ++lane) {
      if (state.groups.is_doubtful(lane)) batches.loops_.remeasure(state, lane);
    }
    batches.loops_.prepare(state, nullptr);
  }

  RowState<Real> state_;
  const RowLoops<Real>& loops_;
  int batch_;
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
