// The order of a forward's work on many rows. Terms::end finds a row's coefficients from its sums,
// and it is written a little later, so that nothing waits for a square root. Where that refuses,
// the kernel finishes the rows before and stops.
//
// The local copies of a pipeline stay in registers, since no store can change them.
#ifndef NORMKIT_ROWS_ROWS
#define NORMKIT_ROWS_ROWS
#include "normkit/detail/ops/source.hpp"
#include "normkit/detail/rows/narrow.hpp"
#include "normkit/detail/rows/turns.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/rows.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// The parameters of very wide rows do not stay in L1. Such rows are written in panels: the first
// chunk of a few rows, then their second, while as many later rows are summed.
struct PanelPiece {
  Index row, column;
};

// What is written while a row's chunk from `start` on is summed.
template <Index Chunk> NORMKIT_HOT PanelPiece piece_beside(Index row, Index start, Index width) {
  constexpr Index rows = tuning::rows_in_panel;
  const Index piece = row % rows * divide_up(width, Chunk) + start / Chunk;
  return {(row & -rows) - rows + piece % rows, piece / rows * Chunk};
}

// Requests what lies `distance` beyond element i of `all`: straight into L1, or else into L2. Wide
// elements that are soon to be summed then take a second step.
template <Index Lanes, class S, class... Ops>
NORMKIT_HOT void request_in_steps(Index i, Index distance, bool is_near, S& summed, Ops&... all) {
  constexpr Index bytes = sizeof *summed.x.line();
  if (is_near) return (request<Lanes, true>(all, i + distance), ...);
  (request<Lanes>(all, i + distance), ...);
  if constexpr (has_wide_registers && bytes > 2)
    request<Lanes, true>(summed, i + tuning::second_step_bytes / bytes);
}

// After a request of element i into L1.
template <Index Lanes, class S> NORMKIT_HOT void request_again(S& source, Index i) {
  constexpr Index bytes = sizeof *source.x.line();
  if constexpr (has_wide_registers && bytes > 2)
    request<Lanes, true>(source, i - tuning::repeated_request_bytes / bytes);
}

// A streaming store takes two jumps out of a loop and back. Where those bound it, rows that stream
// have a loop of their own, which saves a tenth to a fifth (Zen 5).
template <class P>
inline constexpr bool has_streaming_loop = P::is_stored &&
                                           (has_wide_registers ||
                                            (NORMKIT_TARGET == 256 && P::is_plain_in_float));

// That loop, from i to `end`.
template <Streaming How, class P, class Group, class S, class Sum>
NORMKIT_HOT void stream_steps(P& behind, const Group& written, S& ahead, Sum& sum, Index& i,
                              Index end, Index requested, bool is_near) {
  for (; i < end; i += Sum::step) {
    request_in_steps<Sum::step>(opaque(i), requested, is_near, ahead, ahead, behind.sink);
    if (is_near) request_again<Sum::step>(ahead, opaque(i) + requested);
    sum.add_step(ahead, none, i, may_stream_sum<S> ? How : Streaming::never);
    write_blocks<Sum::step>(behind, written, i, How);
  }
}

// On NEON, clang would compute the addresses of each block in a step, for a quarter more work.
inline constexpr bool steps_by_pointers = NORMKIT_NEON && is_clang;

// One loop sums a row and writes an earlier one, so that loads overlap stores. The sums run from a
// row's first element, so that its address cannot change them; only the writing skips a head, to be
// aligned.
template <class Terms, bool InPanels = false, bool MayStream = true, class P, class Real>
NORMKIT_NOINLINE Index sum_and_write(const P& given, const Job<Real>& job, Pace pace) {
  using Sum = ChunkSum<Terms, Mode::plain>;
  constexpr Index lanes = Block<Real>::lanes, panel = InPanels ? tuning::rows_in_panel : 1;
  constexpr Index slots = 2 * greater(panel, tuning::rows_ahead);
  constexpr bool streams_apart = MayStream && !InPanels && has_streaming_loop<P>;
  constexpr bool has_one_input = operands_in<decltype(P::source)> == 1;
  constexpr auto streaming = streams_apart   ? Streaming::never
                             : InPanels      ? Streaming::try_registers
                             : has_one_input ? Streaming::try_widest
                                             : Streaming::try_pieces;
  // Kept as a byte too, the lag would take a 16-bit add and LayerNorm past 2 KiB of stack.
  const Index lag = InPanels ? panel : opaque(Index{pace.lag}), requested = pace.requested;
  const bool aligns = InPanels || pace.aligns;
  P behind = given;
  if constexpr (!MayStream) behind.sink.last().y.stores = Stores::cached;
  const Index width = job.width;
  if constexpr (streams_apart && may_stream_sum<decltype(given.source)>) {
    if (job.traffic.streams_sum && behind.main_output().is_seamless() && width % Sum::step == 0 &&
        has_no_seams(given.source.kept, width, sizeof(float)))
      behind.source.kept.stores = Stores::seamless;
  }
  auto ahead = behind.source;
  const bool prefetches = job.traffic.prefetches, is_near = job.traffic.is_near;
  if constexpr (!InPanels) move_on(behind, -lag);
  RowStats<Real> waiting[std::size_t{slots}];
  // Those that may be read before they are set. Braces would take a string instruction.
  NORMKIT_UNROLL
  for (Index k = InPanels ? 0 : slots / 2; k < slots; ++k) waiting[k] = {};
  Index count = job.groups.count;
  for (Index row = 0; ((row - lag) & -panel) < count; ++row) {
    OneGroup<Real> written(waiting[(row - lag) & (slots - 1)].of);
    const Index head = opaque(aligns ? head_of(behind) : 0);
    const Index steps_end = (width - head) & -Sum::step;
    const bool is_due = row >= lag && (!InPanels || row - lag < count);
    for (Index i = head > 0 ? 0 : steps_end; NORMKIT_UNLIKELY(i < width) && is_due;) {
      const int part = lanes_in<Real>((i < head ? head : width) - i);
      request_seam(behind, i, part);
      write(behind, written, InRow<P, int>{i, part});
      i = opaque(i < head ? head + steps_end : i + lanes);
    }
    move_on(behind, 0, head);
    // As compares of the row, these two would take five of the loop's registers.
    enum Reads { nothing, from_cache, from_memory };
    const int reads = opaque(int{row < count} << int{prefetches});
    const bool writes = opaque(row >= lag);
    LineSums<Real> line{};
    // At -O3, g++ 14 would give the first chunk a loop of its own. The CPU then foresees its reads
    // less well, which costs a third (Zen 5).
    Index start = opaque(Index{0});
    do {
      const Index end = lesser(start + Sum::chunk, steps_end);
      [[maybe_unused]] Index piece_end = 0;
      if constexpr (InPanels) {
        const PanelPiece piece = piece_beside<Sum::chunk>(row, start, width);
        const bool exists = piece.row >= 0 && piece.row < count;
        behind = given, move_on(behind, exists ? piece.row : 0, head + piece.column - start);
        written = OneGroup<Real>(waiting[piece.row & (slots - 1)].of);
        piece_end = exists ? start + steps_end - piece.column : 0;
      }
      Sum sum;
      Index i = start;
      if constexpr (streams_apart) {
        const auto& y = behind.main_output();
        if (NORMKIT_UNLIKELY(y.streams()) && writes && reads != nothing &&
            Memory<Real>::suits_pieces(y.line())) {
          stream_steps<has_one_input ? Streaming::widest : Streaming::pieces>(
              behind, written, ahead, sum, i, end, requested, is_near);
        }
      }
      // The first rows have their own loop, which leaves the write below unconditional.
      if (!InPanels && !writes) {
        for (; i < end; i = opaque(i + Sum::step)) sum.add_step(ahead, none, i);
      }
      for (; i < (InPanels ? start + Sum::chunk : end); i += Sum::step) {
        if (NORMKIT_LIKELY(reads != nothing && (!InPanels || i < end))) {
          if constexpr (InPanels) {
            if (reads == from_memory)
              request_in_steps<Sum::step>(opaque(i), tuning::prefetch_bytes / Index{sizeof(Real)},
                                          is_near, ahead, ahead);
          } else if (NORMKIT_UNLIKELY(reads == from_memory)) {
            request_in_steps<Sum::step>(opaque(i), requested, is_near, ahead, ahead, behind.sink);
          }
          sum.add_step(ahead, none, i);
        }
        if (InPanels && NORMKIT_UNLIKELY(i >= piece_end)) continue;
        std::conditional_t<steps_by_pointers, P, const P&> here = behind;
        if constexpr (steps_by_pointers) move_on(here, 0, i);
        write_blocks<Sum::step>(here, written, steps_by_pointers ? 0 : i, streaming);
      }
      stay_in_registers(sum.products);
      sum.add_rest(ahead, none, greater(start, end),
                   reads != nothing ? lesser(start + Sum::chunk, width) : 0);
      line.add(sum.total(), start == 0);
    } while ((start += Sum::chunk) < width);
    if constexpr (InPanels) {
      behind = given, move_on(behind, lesser(greater<Index>(row + 1 - lag, 0), count));
    } else {
      move_on(behind, 1, -head);
    }
    if (NORMKIT_UNLIKELY(row >= count)) continue;
    move_on(ahead, 1);
    RowStats<Real>& stats = waiting[row & (slots - 1)];
    if (NORMKIT_UNLIKELY(!Terms::end(given.source, job, row, line.total, stats))) {
      count = opaque(row);
      if (!InPanels && count == 0) break;  // or the second row would be summed, and its sum kept
    }
  }
  return count;
}

// Returns the number of rows before the first that needs the second attempt. A narrow batch has by
// then kept the sums of all its rows, which Rows::second_attempt allows for outside a buffer.
template <class Terms, bool IsBuffered, class P, class Real>
NORMKIT_HOT Index run_many_rows(const P& p, const Job<Real>& job, Pace pace) {
  if constexpr (kind_of_rows<P, IsBuffered>().takes_batches) {
    if (pace.turns == Turns::batches) {
      NarrowPass<Real> write = &write_narrow_rows<P, Real>;
      if constexpr (!IsBuffered && P::is_plain_in_float && NORMKIT_TARGET > 128) {
        if (NORMKIT_UNLIKELY(p.main_output().is_seamless()) && job.width % Block<Real>::lanes == 0)
          write = &write_narrow_rows<P, Real, Whole>;
      }
      return run_as_narrow<Terms>(p, job, write);
    }
  }
  if constexpr (!IsBuffered && P::is_plain_in_float && NORMKIT_TARGET > 128) {
    // The rows of a panel share one head.
    if (pace.turns == Turns::share && p.main_output().pitch % Block<Real>::lanes == 0)
      return sum_and_write<Terms, true>(p, job, pace);
  }
  // A buffer does not stream. But all in fp32, its loop is also that of a plain call.
  constexpr bool may_stream =
      !IsBuffered || decltype(p.source)::stashes || std::is_same_v<Retyped<P, float>, P>;
  return sum_and_write<Terms, false, may_stream>(p, job, pace);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
