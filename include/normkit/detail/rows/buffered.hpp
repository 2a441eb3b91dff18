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

template <class P, class Real> void write_pulled_rows(NarrowBatch<Real>& batch) {
  using Group = OneGroup<Real, NarrowBatch<Real>::coefficients>;
  P p = *static_cast<const P*>(batch.pipeline);
  move_on(p, batch.first);
  const Index width = batch.width, ahead = batch.ahead;
  for (Index k = 0, count = batch.count; k < count; ++k, move_on(p, 1)) {
    request_row(p, width, ahead);
    Group group(batch.of[0] + k, reduced_together);
    const auto& step = p.sink.line_step();
    run_line(step.op, Line<Real, Mode::rows, Pulled<P, Group>>{{p, group}, 0, width, 0}, step.next);
  }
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

// Batches that fill half of the stash and the buffer, or pieces of a row that overfills them.
//
// Without a buffer, a row that is not narrow is written as the next is summed. That one then takes
// its place in the stash, a step lower, so that loads and stores overlap for many rows.
template <class P, class Real> NORMKIT_NOINLINE Index run_batches(P p, const Job<Real>& job) {
  constexpr bool stashes = decltype(p.source)::stashes;
  constexpr Index longest_piece = P::widest_row / (stashes ? 1 : 2);
  static_assert(longest_piece >= tile_buffer_elements<Real>, "Rope's pairs must fit the first.");
  constexpr Index step = sum_lanes<Real>(false, Pass::measure);
  constexpr Index capacity = P::widest_row * P::waiting_bytes / Index{sizeof(Real)} +
                             (P::phases == 0 ? tuning::fewest_sliding_rows * step : 0);
  alignas(tuning::cache_line) Real room[std::size_t{capacity}];
  const Index width = job.width, pitch = round_up(width, most_lanes);
  const bool is_wide = P::row_widths.has_pieces && width > P::widest_row;
  const bool slides = P::phases == 0 && !is_wide &&
                      width * Index{sizeof *p.source.x.line()} >= tuning::narrow_bytes;
  const Index most =
      slides ? (capacity - pitch) / step : greater<Index>(P::widest_row / 2 / pitch, 1);
  Piece<Real> piece{width, false, {}};
  bool is_survey = P::surveys && is_wide;
  for (Index row = 0, first = 0; row < job.groups.count;) {
    Job<Real> batch = job.part(row, most);
    Index& done = batch.groups.count;
    if constexpr (stashes)
      p.source.kept = {slides ? operand_of(room + (most - 1) * step, -step)
                              : operand_of(+room, pitch)};
    if (NORMKIT_UNLIKELY(is_wide)) {
      if constexpr (stashes && P::row_widths.has_pieces) {
        if (!piece.is_measured && !measure_in_pieces(p, batch, piece.stats)) return row;
        piece.is_measured = true;
      }
      piece.lanes = lesser(width - first, longest_piece);
      batch.width = piece.is_measured ? piece.lanes : width, batch.traffic.prefetches = false;
    }
    if constexpr (P::phases > 0) {
      Tile tile = whole_rows(batch.groups, width, 0);
      tile.buffer = room + (stashes ? P::widest_row : 0), tile.capacity = P::widest_row,
      tile.pitch = pitch;
      tile.first_element = first, tile.origin = -first, tile.lanes = piece.lanes,
      tile.is_survey = is_survey;
      if (P::phases == 1 && p.source.x.pitch == width && job.traffic.prefetches) {
        tile.x_bytes = sizeof *p.source.x.line();
        tile.next_x = address_of(p.source.x.line(), most * width * tile.x_bytes);
        tile.is_far = !job.traffic.is_near;
        batch.traffic.prefetches &= operands_in<decltype(p.source)> > 1;
      }
      tile.lines = done = run_rows<true>(p.template until_buffer<Mode::rows>(tile), batch, &piece);
      drain(p.sink, BackendIn<Real, Mode::rows>{}, tile, 0);
    } else {
      done = run_rows<true>(p, batch, &piece);
    }
    if (done < most) return row + done;
    const Index next = first + piece.lanes < width ? first + piece.lanes : 0;
    piece.is_measured = next > 0 || is_survey;
    if (next == 0) is_survey = P::surveys && is_wide && !is_survey;
    const Index rows = piece.is_measured ? 0 : most;
    move_on(p, rows, next - first), row += rows, first = next;
  }
  return job.groups.count;
}

template <class P, class Real>
std::enable_if_t<P::uses_stash, Index> run_rows(const P& p, const Job<Real>& job) {
  if constexpr (!decltype(p.sink)::pulls || !is_none<decltype(p.source.kept)>) {
    return run_batches(p, job);
  } else {
    if constexpr (!P::only_heads) {
      if (job.width > P::widest_in_batch) return run_batches(p, job);
    }
    return run_as_narrow<MeasureOf<P>>(p, job, &write_pulled_rows<P, Real>);
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
