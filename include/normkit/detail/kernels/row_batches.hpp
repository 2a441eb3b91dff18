// The order of work on contiguous rows, for both norms and both directions. Rows go in batches,
// which share one reduction and one square root, and writing one batch alternates with measuring
// the next. The loops over elements are in row_loops.inc.
#pragma once

#include "normkit/detail/kernels/rare_paths.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// Some columns of some rows of a batch. A row's lane is its place in the batch.
struct Patch {
  Index batch_start;
  int first_lane;
  int end_lane;
  Index begin;
  Index end;
};

template <class Real> struct RowState {
  static constexpr Index spacing = Index{tuning::lanes} * tuning::lanes;

  GroupBatch<Real> groups;
  Real totals[term::count * spacing];  // a block for each term and row
  Real errors[term::count * spacing];
  const Job<Real>* job;
  const Rows<Real>* rows;
  void* stash;
  Index ahead;  // from an element that is being written to one that is measured a batch later
  Index measured_start;
  int measured_count;
};

// One backend's loops for one signature. The arrays are indexed by whether the rows are usual.
template <class Real> struct RowLoops {
  void (*write[2])(RowState<Real>&, const Patch&);
  void (*measure[2])(RowState<Real>&, const Patch&);
  Index (*write_and_measure)(RowState<Real>&, const Patch&);  // null where a row is stashed
  void (*remeasure)(RowState<Real>&, int lane);
  void (*prepare)(RowState<Real>&, const GroupRange*);
  void (*flush_gradients)(const Rows<Real>&);
  Index input_bytes;  // for one column
  Index output_bytes;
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
      batches.take_turns(to_write, job.measures ? state.measured_count : 0, usual && !rescaled);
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
    const Index row_bytes = rows.width * loops.input_bytes;
    const bool stashes = loops.write_and_measure == nullptr;
    const int fewest =
        stashes || row_bytes > tuning::widest_shared_row_bytes ? 1 : tuning::fewest_batch_rows;
    while (batch_ > fewest && batch_ * row_bytes > tuning::batch_bytes) batch_ /= 2;
    // Segments shift with a row's address. If rows differ in that, they would add to the parameter
    // gradients out of order.
    const bool shifts_differ =
        job.backward && rows.stride[role::out] * loops.output_bytes % tuning::cache_line != 0;
    segment_ = stashes || rows.count == 1 || shifts_differ ? rows.width : tuning::segment;
    turn_ = job.prefetch && rows.width > tuning::chunk ? 1 : batch_;

    const Index stride = rows.stride[role::x];
    state_.job = &job;
    state_.rows = &rows;
    state_.stash = stash;
    state_.ahead = batch_ == 1 ? stride + tuning::prefetch_elements : 2 * stride * batch_;
    state_.measured_start = 0;
    state_.measured_count = 0;
  }

  // All rows of a batch pass over a segment, whose parameters stay in L1 for them. Out of cache,
  // long rows go one at a time, so that memory is never left idle for long.
  void take_turns(int to_write, int to_measure, bool usual) {
    const Index width = state_.rows->width;
    const bool together =
        usual && state_.job->prefetch && turn_ == 1 && loops_.write_and_measure != nullptr;
    for (Index begin = 0; begin < width; begin += segment_) {
      const Index end = lesser(begin + segment_, width);
      for (int lane = 0; lane < greater(to_write, to_measure); lane += turn_) {
        Patch patch{state_.measured_start - to_write, lane, lesser(lane + turn_, to_write), begin,
                    end};
        if (together && lane < lesser(to_write, to_measure)) {
          patch.begin = loops_.write_and_measure(state_, patch);
          if (patch.begin == end) continue;
        }
        if (lane < to_write) loops_.write[usual](state_, patch);
        patch.batch_start = state_.measured_start;
        patch.end_lane = lesser(lane + turn_, to_measure);
        if (lane < to_measure) loops_.measure[usual](state_, patch);
      }
    }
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
  int turn_;
  Index segment_;
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
