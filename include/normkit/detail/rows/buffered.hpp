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

// Batches that fill half of the stash and the buffer.
template <class P, class Real> NORMKIT_NOINLINE Index run_batches(P p, const Job<Real>& job) {
  constexpr bool stashes = decltype(p.source)::stashes;
  alignas(tuning::cache_line)
      Real room[std::size_t{P::widest_row * P::waiting_bytes} / sizeof(Real)];
  const Index pitch = round_up(job.width, most_lanes);
  const auto most = greater<Index>(P::widest_row / 2 / pitch, 1);
  for (Index row = 0; row < job.groups.count; row += most, move_on(p, most)) {
    Job<Real> batch = job.part(row, most);
    Index& done = batch.groups.count;
    if constexpr (stashes) p.source.kept = {operand_of(+room, pitch)};
    if constexpr (P::phases > 0) {
      Tile tile = whole_rows(batch.groups, job.width, 0);
      tile.buffer = room + (stashes ? P::widest_row : 0), tile.capacity = P::widest_row,
      tile.pitch = pitch;
      if (P::phases == 1 && operands_in<decltype(p.source)> == 1 && p.source.x.pitch == job.width &&
          job.traffic.prefetches) {
        tile.x_bytes = sizeof *p.source.x.line();
        tile.next_x = address_of(p.source.x.line(), most * job.width * tile.x_bytes);
        tile.is_far = !job.traffic.is_near, batch.traffic.prefetches = false;
      }
      tile.lines = done = run_rows<true>(p.template until_buffer<Mode::rows>(tile), batch);
      drain(p.sink, BackendIn<Real, Mode::rows>{}, tile, 0);
    } else {
      done = run_rows<true>(p, batch);
    }
    if (done < most) return row + done;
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
