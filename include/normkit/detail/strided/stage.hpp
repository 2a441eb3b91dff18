// Presents part of every operand to a tile kernel as contiguous lines: in place where it lies so,
// and otherwise as a copy.
#pragma once

#include "normkit/detail/strided/plan.hpp"

NORMKIT_BEGIN_DETAIL
// Some iterations of one loop as lines, and some of the stage's nest as their lanes.
struct Window {
  Offsets origin;
  const Loop* line_loop;
  Index lines, first_lane, lanes;
};

template <class Real> class Stage {
 public:
  Stage(const PlannedCall<Real>& call, double* slab)
      : call_(call), slab_(slab), pipeline_(call.operands) {
    for (int k = 0; k < call.operands.count; ++k)
      first_pass_[k] = call.operands.of[k].has_lines() ? call.operands.of[k].first_pass : never;
  }

  // Lends the end of the room for copies, in place of what was lent before.
  void* set_aside(Index bytes) { return copies_ + (room_ = tuning::staging_bytes - bytes); }
  Index bytes_aside() const { return tuning::staging_bytes - room_; }

  // For a traversal that finds the gradients' totals itself.
  void leave_out_summed() {
    for (int k = 0; k < call_.operands.count; ++k) {
      if (!call_.operands.of[k].summed) continue;
      pipeline_[call_.operands.of[k]] = {};
      first_pass_[k] = never;
    }
  }

  // For a kernel that folds each line of a gradient's terms to this many, or with 0 does not.
  void expect_terms(Index count) { terms_ = count; }

  // The loops whose iterations are the lanes.
  const Nest& lanes() const { return *lanes_; }
  NORMKIT_NOINLINE void follow(const Nest& lanes) {
    lanes_ = &lanes;
    for (int k = 0; k < call_.operands.count; ++k) {
      run_[k] = 1;
      for (int level = lanes.depth - 1; level >= 0; --level) {
        if (lanes.loop[level].stride[k] != step(k) * run_[k]) break;
        run_[k] *= lanes.loop[level].extent;
      }
    }
    present_rows(false);
  }

  // Whether the iterations of a loop could be rows that share their parameters, with no more copies
  // than a tile takes anyway.
  bool has_rows(const Loop& lines) const {
    for (int k = 0; k < call_.operands.count; ++k) {
      if (!call_.operands.of[k].is_parameter()) continue;
      const bool repeats = step(k) == 0 && run_[k] >= lesser(tuning::short_run, call_.job.width);
      if (repeats || lines.stride[k] != 0) return false;
    }
    return true;
  }
  bool presents_rows() const { return as_rows_; }
  // A row kernel takes each operand in its own type, and none that repeats.
  NORMKIT_NOINLINE void present_rows(bool as_rows) {
    as_rows_ = as_rows;
    for (int k = 0; k < call_.operands.count; ++k) {
      const OperandInfo& info = call_.operands.of[k];
      needs_copy_[k] = info.summed || is_converted(info) ||
                       (as_rows ? step(k) != 1 : !lies_in_lanes(info, step(k)));
    }
  }

  // The lanes from `first` on that every operand of a pass has in one run.
  Index lanes_in_runs(Index first, Pass pass) const {
    Index lanes = max_offset;
    for (int k = 0; k < call_.operands.count; ++k) {
      if (takes_part(k, pass)) lanes = lesser(lanes, run_[k] - first % run_[k]);
    }
    return lanes;
  }

  // Shrinks a window until its copies fit, and says whether it has any. Sums are cut at chunks.
  NORMKIT_NOINLINE bool fit(Window& window, Pass pass, bool is_survey = false) const {
    Index bytes[2] = {0, 0};  // of one lane: once, and in each line
    Index folded = 0;         // of one line
    for (int k = 0; k < call_.operands.count; ++k) {
      if (!takes_part(k, pass)) continue;
      if (is_folded(k)) {
        folded += terms_ * Index{sizeof(Real)};
        continue;
      }
      // Where tiles order a gradient's sums, they are the same whether or not kernels are widened.
      const bool as_widened =
          call_.plan.cuts_as_widened && call_.operands.of[k].storage != Storage::wide;
      if (!as_widened && !is_copied(k, window, is_survey)) continue;
      bytes[!is_one_line(k, window)] += as_widened ? Index{sizeof(Real)} : bytes_of(k);
      if (!call_.operands.of[k].summed) continue;
      // Folding periods or runs takes some of the roundings that a partial sum is allowed.
      const bool folds = has_periods(k) || (step(k) == 0 && is_one_line(k, window));
      window.lines = lesser<Index>(window.lines, tuning::rows_per_flush / (folds ? 2 : 1));
    }
    if (bytes[0] + bytes[1] + folded == 0) return false;
    const Index together = call_.plan.is_interleaved
                               ? lesser(call_.plan.neighbours.extent, tuning::transposed_lines)
                               : 1;
    Index piece = power_of_two_up_to(room_ / greater<Index>(bytes[0] + together * bytes[1], 1));
    if (pass < Pass::write) {
      // A few lines that are transposed repay a tile's staging only with several chunks.
      const bool has_several = together > 1 && call_.plan.traversal == Traversal::along;
      const Index chunk = call_.kernels.chunk[static_cast<int>(pass)];
      piece = has_several ? greater(chunk, piece) : chunk;
    } else if (call_.operands.totals > 0) {
      piece = lesser(chunk_of<Real>(true, pass), piece);
    }
    window.lanes = lesser(window.lanes, piece);
    const Index pitch = round_up(window.lanes, most_lanes), in_line = pitch * bytes[1] + folded;
    if (in_line > 0) window.lines = lesser(window.lines, (room_ - pitch * bytes[0]) / in_line);
    return true;
  }

  // Returns the pipeline, pointed at the window. A survey's outputs go to copies, to be dropped.
  NORMKIT_NOINLINE const void* place(const Window& window, Pass pass, bool is_survey = false) {
    char* free = copies_;
    outputs_ = 0;
    for (int k = 0; k < call_.operands.count; ++k) {
      if (!takes_part(k, pass)) continue;
      const OperandInfo& info = call_.operands.of[k];
      Operand& operand = pipeline_[info];
      operand.is_kept = !info.written;
      operand.partial = info.summed || is_converted(info);
      if (!is_copied(k, window, is_survey)) {
        operand.data = info.at(offset_of(k, window, 0));
        operand.pitch = window.line_loop->stride[k];
        operand.repeats = step(k) == 0;
        if (info.streams()) operand.stores = stores_for(operand, info.element_bytes, window.lanes);
        continue;
      }
      const bool one_line = is_one_line(k, window);
      const Index pitch = is_folded(k) ? terms_ : round_up(window.lanes, most_lanes);
      operand.data = free;
      operand.repeats = !as_rows_ && info.may_repeat() && step(k) == 0 && is_in_run(k, window);
      operand.pitch = one_line ? 0 : operand.repeats ? 1 : pitch;
      operand.stores = Stores::cached;
      operand.adds = info.summed ? one_line : info.adds;
      free += (one_line ? 1 : window.lines) * pitch * bytes_of(k);
      if (info.summed && one_line)
        std::memset(operand.data, 0, static_cast<std::size_t>(pitch) * sizeof(Real));
      if (!info.written || (info.adds && !info.summed)) transfer(k, window, false);
      if (info.written && !is_survey) outputs_ |= 1U << k;
    }
    return pipeline_.get();
  }

  // Writes all of a window, in tiles that fit.
  NORMKIT_NOINLINE void write(TileKernel<Real> kernel, const Window& all, Tile tile,
                              Stats<Real>& stats) {
    Window window = all;
    tile.is_far = call_.job.traffic.is_far(), tile.row_passes = call_.kernels.row_passes;
    const Pass pass = later(Pass::write, tile.phase);
    fit(window, pass, tile.is_survey);
    const Index most_lines = window.lines, most = window.lanes;
    for (Index line = 0; line < all.lines; line += most_lines) {
      tile.lines = window.lines = lesser(most_lines, all.lines - line);
      for (Index lane = 0; lane < all.lanes; lane += most) {
        tile.first_element = window.first_lane = all.first_lane + lane;
        tile.lanes = window.lanes = lesser(most, all.lanes - lane);
        kernel(place(window, pass, tile.is_survey), tile, stats);
        for (int k = 0; outputs_ >> k != 0; ++k) {
          if ((outputs_ >> k & 1U) != 0) transfer(k, window, true);
        }
      }
      window.origin.advance(*all.line_loop, most_lines);
      tile.first_line += most_lines;
      tile.groups.first = tile.groups[most_lines];
    }
  }

 private:
  static constexpr Pass never{255};

  Index step(int k) const { return lanes_->innermost().stride[k]; }
  Index bytes_of(int k) const {
    const OperandInfo& info = call_.operands.of[k];
    return info.summed || is_converted(info) ? int{sizeof(Real)} : info.element_bytes;
  }
  bool is_folded(int k) const { return terms_ > 0 && call_.operands.of[k].summed; }
  bool is_converted(const OperandInfo& info) const {
    return call_.kernels.widened && !as_rows_ && info.storage != Storage::wide &&
           info.shape != Shape::table;
  }
  NORMKIT_NOINLINE Index offset_of(int k, const Window& window, Index lane) const {
    return window.origin.of[k] + lanes_->offset(k, window.first_lane + lane);
  }
  Index left_in_run(int k, Index lane) const {
    return run_[k] - (lane < run_[k] ? lane : lane % run_[k]);
  }
  bool is_in_run(int k, const Window& window) const {
    return left_in_run(k, window.first_lane) >= window.lanes;
  }
  // A parameter of one group whose channels are last repeats after each run, and is copied once.
  bool has_periods(int k) const {
    const OperandInfo& info = call_.operands.of[k];
    return (info.summed || info.may_repeat()) && lanes_->depth == 2 &&
           lanes_->loop[0].stride[k] == 0;
  }
  Stores stores_for(const Operand& output, Index bytes, Index lanes) const {
    const Kernels<Real>& kernels = call_.kernels;
    if (lanes < kernels.block_lanes) return Stores::cached;
    if (!kernels.writes_columns || call_.plan.traversal < Traversal::across)
      return stores_for_lines(output, lanes, bytes, kernels.block_lanes, call_.job.backward);
    // Beside a partial block, columns gain by streaming only if blocks are cache lines. Longer ones
    // make them up to four times as slow (Zen 5).
    const Index whole = lanes & -kernels.block_lanes;
    if (whole < lanes && kernels.block_lanes * bytes != tuning::cache_line) return Stores::cached;
    return has_no_seams(output, whole, bytes) ? Stores::seamless : Stores::cached;
  }
  bool takes_part(int k, Pass pass) const {
    return pass > Pass::write ? first_pass_[k] == pass : first_pass_[k] <= pass;
  }
  NORMKIT_INLINE bool is_copied(int k, const Window& window, bool is_survey) const {
    return needs_copy_[k] || (is_survey && call_.operands.of[k].written) || !is_in_run(k, window);
  }
  // A gradient that is also summed along long runs would get too many roundings in one line.
  bool is_one_line(int k, const Window& window) const {
    return window.line_loop->stride[k] == 0 &&
           !(call_.operands.of[k].summed && step(k) == 0 && run_[k] >= tuning::short_run);
  }

  // Fills a copy, or empties it into its operand or totals, run by run.
  NORMKIT_NOINLINE void transfer(int k, const Window& window, bool empties) {
    const OperandInfo& info = call_.operands.of[k];
    const Operand& copy = pipeline_[info];
    const Index bytes = bytes_of(k);
    const Index lines = copy.pitch == 0 ? 1 : window.lines;
    if (copy.repeats) {
      const Grid values{info.at(offset_of(k, window, 0)), 0, window.line_loop->stride[k] * 2};
      return convert(info.storage, values, {static_cast<char*>(copy.data), 0, bytes}, 1, lines,
                     false);
    }
    const bool is_periodic = has_periods(k) && 2 * run_[k] < window.lanes;
    const Index lanes = is_periodic ? run_[k] : window.lanes;
    if (is_periodic && empties)
      fold_periods(static_cast<Real*>(copy.data), copy.pitch, lines, window.lanes, lanes);
    for (Index lane = 0; lane < lanes;) {
      const Index count = lesser(lanes - lane, left_in_run(k, window.first_lane + lane));
      const Index offset = offset_of(k, window, lane), size = info.element_bytes;
      // The whole runs of a single line go together, as if each were a line.
      const bool in_runs = lines == 1 && lanes_->depth == 2 &&
                           count == lanes_->innermost().extent && count == run_[k];
      const Index pieces = in_runs ? (lanes - lane) / count : lines;
      const Index pitch = (in_runs ? lanes_->loop : window.line_loop)->stride[k];
      const Index copy_pitch = in_runs ? count : copy.pitch;
      const Grid own{info.summed ? nullptr : info.at(offset), pitch * size, step(k) * size};
      const Grid copied{static_cast<char*>(copy.data) + lane * bytes, copy_pitch * bytes, bytes};
      if (info.summed) {
        add_to_totals(static_cast<Real*>(copy.data) + lane, copy_pitch, pieces,
                      terms_ > 0 ? terms_ : count, slab_ + info.totals + offset, pitch, step(k));
      } else if (is_converted(info)) {
        convert(info.storage, own, copied, pieces, count, empties);
      } else {
        copy_lines(empties ? copied : own, empties ? own : copied, pieces, count, bytes);
      }
      lane += in_runs ? pieces * count : count;
    }
    const Grid start{static_cast<char*>(copy.data), copy.pitch * bytes, bytes};
    for (Index done = lanes; !empties && done < window.lanes; done *= 2)
      copy_lines(start, {start.data + done * bytes, start.pitch, bytes}, lines,
                 lesser(done, window.lanes - done), bytes);
  }

  NORMKIT_NOINLINE void copy_lines(const Grid& from, const Grid& to, Index lines, Index count,
                                   Index bytes) const {
    const auto& transpose = call_.kernels.transpose;
    if (transpose[0] != nullptr && lines >= 2 && count >= tuning::transposed_elements &&
        from.step != 0 && bytes > 1) {
      if (from.pitch == bytes && to.step == bytes) return transpose[0](from, to, lines, count);
      if (to.pitch == bytes && from.step == bytes) return transpose[1](to, from, lines, count);
    }
    copy_elements<Real>(from, to, lines, count, bytes);
  }

  // Adds each line's later periods to its first, as a tree.
  void fold_periods(Real* terms, Index pitch, Index lines, Index count, Index period) const {
    for (Index kept = period * power_of_two_up_to((count - 1) / period); kept >= period;
         count = kept, kept /= 2) {
      for (Index line = 0; line < lines; ++line)
        call_.kernels.add_terms(terms + line * pitch + kept, count - kept, terms + line * pitch);
    }
  }

  // Halves that are not contiguous pass through the lines of the copy, at the end from which a
  // conversion in place overwrites only what it has read.
  NORMKIT_NOINLINE void convert(Storage type, const Grid& own, const Grid& copied, Index lines,
                                Index count, bool narrows) const {
    const auto kernel =
        (narrows ? call_.kernels.narrow : call_.kernels.widen)[static_cast<int>(type)];
    const bool has_gaps = own.step != 2;
    char* const halves = has_gaps ? copied.data + (narrows ? 0 : 2 * count) : own.data;
    const Index pitch = has_gaps ? copied.pitch : own.pitch;
    if (has_gaps && !narrows) copy_lines(own, {halves, pitch, 2}, lines, count, 2);
    for (Index line = 0; line < lines; ++line) {
      char *const narrow = halves + line * pitch, *const wide = copied.data + line * copied.pitch;
      kernel(narrows ? wide : narrow, count, narrows ? narrow : wide);
    }
    if (has_gaps && narrows) copy_lines({halves, pitch, 2}, own, lines, count, 2);
  }

  void add_to_totals(Real* terms, Index terms_pitch, Index lines, Index count, double* totals,
                     Index pitch, Index step) const {
    const Kernels<Real>& kernels = call_.kernels;
    if (step == 0) return kernels.add_runs(terms, terms_pitch, lines, count, totals, pitch);
    for (Index line = 0; line < lines; ++line, terms += terms_pitch, totals += pitch)
      add_terms_to_totals(kernels.move_partial, terms, count, totals, step);
  }

  alignas(tuning::cache_line) char copies_[tuning::staging_bytes];
  Index room_ = tuning::staging_bytes, terms_ = 0;
  const PlannedCall<Real>& call_;
  double* slab_;
  const Nest* lanes_ = nullptr;
  PipelineCopy pipeline_;
  Index run_[most_operands];  // the lanes over which an operand keeps one step
  Pass first_pass_[most_operands];
  bool needs_copy_[most_operands];  // in any window
  bool as_rows_ = false;
  unsigned outputs_ = 0;  // a bit for each copy that is to be emptied
};

// What the traversals on tiles share. Each has a `sum` and a `write` for a batch of groups.
template <class Real> struct Tiles {
  NORMKIT_NOINLINE Tiles(const PlannedCall<Real>& whole, double* slab)
      : stage(whole, slab), call(whole) {}

  // `count` consecutive neighbours, from `first` on.
  template <class Walker>
  void in_batches(const Walker&, const Offsets& first, Index count, Index batch) {
    const auto take = [](void* tiles, Pass pass) {
      auto& self = static_cast<Walker&>(*static_cast<Tiles*>(tiles));
      if (pass == Pass::write) return self.write();
      self.sum(pass);
      if (self.call.kernels.drops_values)
        std::memset(self.stats.sum(term::values), 0, opaque(sizeof *self.stats.of));
    };
    take_batches(take, first, count, batch);
  }
  // One copy serves all traversals.
  NORMKIT_NOINLINE void take_batches(void (*take)(void*, Pass), const Offsets& first, Index count,
                                     Index batch) {
    const Loop& neighbours = call.plan.neighbours;
    const Shard<Real>& shard = call.shard;
    const GroupBatch<Real> found{stats, job, call.kernels, take, this};
    for (origin = first; count > 0; count -= batch, origin.advance(neighbours, batch)) {
      groups = {origin.of[group_index], neighbours.stride[group_index], lesser(batch, count)};
      call.kernels.reset(stats, groups.count);
      if (shard.exchange != nullptr) {
        shard.exchange(found, static_cast<Moments*>(shard.moments.data),
                       static_cast<GradientSums*>(shard.sums.data));
      } else {
        job.backward ? found.adopt_or_measure(), found.find_gradient_means() : found.measure();
      }
      if (call.kernels.write_along == nullptr) continue;
      call.kernels.phases > 0 ? call.kernels.write_buffered(*this) : take(this, Pass::write);
    }
  }

  Stage<Real> stage;
  Stats<Real> stats;
  const PlannedCall<Real>& call;
  Offsets origin;
  Job<Real> job = call.job;
  GroupRange& groups = job.groups;
};
NORMKIT_END_DETAIL
