// The forward on rows whose source has a stash, or whose sink has phases.
#ifndef NORMKIT_ROWS_BUFFERED
#define NORMKIT_ROWS_BUFFERED
#include "normkit/detail/ops/step.hpp"
#include "normkit/detail/rows/forward.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/buffered.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// A row whose results are computed as a step pulls them, so that it needs no buffer.
template <class P, class Group> struct Pulled {
  const P& p;
  const Group& group;
};
template <class P, class Group> inline constexpr bool may_split<Pulled<P, Group>> = may_split<P>;

template <class P, class Group, class A>
NORMKIT_HOT typename A::B pull(const Pulled<P, Group>& row, A at) {
  const P& p = row.p;
  typename A::B n = normalized<P::centred>(read(p.source, at), row.group, at);
  return line_input(p.sink,
                    apply<A::mode, false>(p.affine, n, weight_at(p.affine.weight, at),
                                          bias_at(p.affine.bias, at)),
                    at);
}

template <class P, class Real, class Count = int> void write_pulled_rows(NarrowBatch<Real>& batch) {
  using Group = OneGroup<Real, NarrowBatch<Real>::coefficients>;
  constexpr bool are_whole = std::is_same_v<Count, Whole>;
  P p = *static_cast<const P*>(batch.pipeline);
  move_on(p, batch.first);
  const auto& step = p.sink.line_step();
  if constexpr (are_whole) p.sink.last().y.stores = Stores::cached;
  limit_streaming<Real>(step.op, p.sink);
  const Index width = batch.width, ahead = are_whole ? 0 : batch.ahead;
  const Index turns = has_wide_registers && !are_whole ? batch.step : 1;
  skip_lines(p, turns);
  for (Index k = batch.slot, count = batch.count; k < count; k += turns, move_on(p, 1)) {
    request_row(p, width, ahead);
    Group group(batch.of[0] + k, reduced_together);
    run_line(step.op, Line<Real, Mode::rows, Pulled<P, Group>, Count>{{p, group}, 0, width, 0},
             step.next);
  }
}

// In cache, fp32 rows of Whole blocks have that loop to themselves, which saves a sixth (Zen 5).
template <class P, class Real>
NORMKIT_HOT NarrowPass<Real> pulled_writer(const P& p, const Job<Real>& job) {
  if constexpr (std::is_same_v<Retyped<P, float>, P>) {
    if (NORMKIT_LIKELY(has_whole_blocks<Real>(job.width, cut_of(p)) && !job.traffic.prefetches))
      return &write_pulled_rows<P, Real, Whole>;
  }
  return &write_pulled_rows<P, Real>;
}

// A stash that cannot hold a row is filled once to measure it, and again as it is written.
template <class P, class Real>
NORMKIT_NOINLINE bool measure_in_pieces(P p, const Job<Real>& job, RowStats<Real>& stats) {
  const auto stash = p.source.kept;
  LineSums<Real> sums{};
  for (Index first = 0; first < job.width; first += P::widest_row) {
    sum_line<MeasureOf<P>, Mode::plain>(p.source, none, lesser(job.width - first, P::widest_row),
                                        sums, first > 0, p.affine);
    move_on(p, 0, P::widest_row), p.source.kept = stash;
  }
  return MeasureOf<P>::end(p.source, job, 0, sums.total, stats);
}

// A quantizer has more time than the norm to request the x of the batch after these `rows`. A row
// that goes singly takes a share, which saves another twentieth (Zen 5).
template <class P, class Real> NORMKIT_HOT void leave_requests_to_sink(const P& p, Index rows,
                                                                       Tile& tile, Job<Real>& batch,
                                                                       Piece<Real>& piece) {
  batch.traffic.streams = false;  // the buffer does not
  if (P::phases > 1 || p.source.x.pitch != tile.width) return;
  tile.x_bytes = sizeof *p.source.x.line();
  tile.next_x = address_of(p.source.x.line(), rows * tile.width * tile.x_bytes);
  tile.is_far = !batch.traffic.is_near;
  if constexpr (operands_in<decltype(p.source)> == 1) {
    batch.traffic.prefetches = false;
    if (rows > 1 || tile.is_far || tile.width % ChunkSum<MeasureOf<P>, Mode::plain>::step != 0)
      return;
    piece.next_x = tile.next_x;
    tile.next_x += static_cast<std::uintptr_t>(tile.lanes), --tile.x_bytes;
  }
}

// Takes rows through the stash and the buffer, a batch or a piece at a time. Both share this loop,
// as a second would compile the kernel and the sink's drain again.
template <class P, class Real> NORMKIT_NOINLINE Index run_batches(P p, const Job<Real>& job) {
  using Room = WaitingRoom<P>;
  alignas(tuning::cache_line) Real memory[std::size_t{Room::capacity}];
  const Room room(memory, job.width, job.groups.count);
  Piece<Real> piece{0, job.width, false, P::surveys && room.cuts, {}};
  for (Index row = 0; row < job.groups.count;) {
    Job<Real> batch = job.part(row, room.rows);
    if constexpr (Room::has_stash) p.source.kept = {room.stash()};
    if (NORMKIT_UNLIKELY(room.cuts)) {
      if constexpr (Room::has_stash && P::row_widths.has_pieces) {
        if (!piece.is_measured && !measure_in_pieces(p, batch, piece.stats)) return row;
        piece.is_measured = true;
      }
      piece.limit(batch, Room::longest_piece);
    }
    Index& done = batch.groups.count;
    if constexpr (P::phases > 0) {
      Tile tile = room.buffer(batch.groups, piece);
      if (NORMKIT_UNLIKELY(job.traffic.prefetches))
        leave_requests_to_sink(p, room.rows, tile, batch, piece);
      tile.lines = done = run_rows<true>(p.template until_buffer<Mode::rows>(tile), batch, &piece);
      drain(p.sink, BackendIn<Real, Mode::rows>{}, tile, 0);
    } else {
      done = run_rows<true>(p, batch, &piece);
    }
    if (done < room.rows) return row + done;
    const Index first = piece.first;
    const Index rows = piece.move_on(job.width, P::surveys && room.cuts) ? room.rows : 0;
    move_on(p, rows, piece.first - first), row += rows;
  }
  return job.groups.count;
}

template <class P, class Real>
std::enable_if_t<P::uses_stash, Index> run_rows(const P& p, const Job<Real>& job) {
  if constexpr (!decltype(p.sink)::pulls || !is_none<decltype(p.source.kept)>) {
    return run_batches(p, job);
  } else {
    if constexpr (!P::only_batches) {
      if (job.width > P::widest_in_batch) return run_batches(p, job);
    }
    return run_as_narrow<MeasureOf<P>>(p, job, pulled_writer(p, job));
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
