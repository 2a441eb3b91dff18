// Gathers the backward's passes over contiguous rows, for a pipeline's own types.
#ifndef NORMKIT_ROWS_BACKWARD_PASSES
#define NORMKIT_ROWS_BACKWARD_PASSES
#include "normkit/detail/rows/backward_early.hpp"
#include "normkit/detail/rows/backward_narrow.hpp"
#include "normkit/detail/rows/backward_pairs.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/backward_passes.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Writes the whole blocks of each row in the loop that sums the next, so that stores overlap loads.
// In cache that loop tests nothing, as a branch would cost a twentieth of the time, and aligns
// nothing, so that both passes load the weight once.
template <bool FromMemory, class P, class Real>
Index write_and_sum(const RowBatch<Real>& rows, const Job<Real>& job) {
  using Sum = ChunkSum<SumGradientsOf<P>, Mode::rows>;
  static_assert(Sum::blocks <= 2);
  const auto streaming = !FromMemory                            ? Streaming::never
                         : rows.width <= tuning::long_row_width ? Streaming::try_widest
                                                                : Streaming::try_pieces;
  P p = *static_cast<const P*>(rows.pipeline);
  move_on<false>(p, rows.first);
  typename P::Summed below = p;
  const Index width = rows.width, head = FromMemory ? rows.head : 0;
  const Index steps_end = (width - head) & -Sum::step, ahead = rows.ahead;
  const bool is_near = job.traffic.is_near;
  if constexpr (FromMemory) move_on(p, 0, head);
  Real *of = rows.of + 1, *const end = rows.of + rows.count;
  do {
    move_on<false>(below, 1);
    OneGroup<Real> written(of - 1, rows.capacity), summed(of, rows.capacity);
    LineSums<Real> line{};
    Index i = 0;
    do {
      const Index start = i, chunk_end = lesser(i + Sum::chunk, width);
      Sum sum;
      for (const Index last = lesser(chunk_end, steps_end); i < last; i += Sum::step) {
        if constexpr (FromMemory)
          request_in_steps<Sum::step>(opaque(i), ahead, is_near, below.source, p);
        sum.add_step(below, summed, i);
        NORMKIT_UNROLL
        for (Index k = 0; k < Sum::step; k += Block<Real>::lanes)
          write(p, written, At<Real, Mode::rows, false>{i + k, {}, streaming, true});
      }
      sum.add_rest(below, summed, opaque(i), chunk_end);
      line.add(sum.total(), start == 0);
      i = chunk_end;
    } while (NORMKIT_UNLIKELY(i < width));
    if (Sum::blocks > 1 && width - head - steps_end >= Block<Real>::lanes)
      write(p, written, At<Real, Mode::rows, false>{steps_end, {}, streaming, true});
    if (!set_means<P::centred>(job, line.total, of)) break;
    move_on<false>(p, 1);
  } while (++of != end);
  return of - rows.of;
}

template <class P, class Real = typename P::Real> constexpr RowPasses<Real> make_passes() {
  using Writer = typename WrittenAs<P>::Type;
  RowPasses<Real> passes{Block<Real>::lanes,
                         P::centred ? 2 : 1,
                         streams_pairs<P>,
                         &adopt_saved_stats<Real>,
                         &around_pivot<MeasureOf<P>, Real>,
                         &sum_rows<SumGradientsOf<P>, Real>,
                         &write_part<Writer, Real>,
                         &write_singly<Writer, Real>};
  // With types that are known only at run time, these would gain little for their code.
  if constexpr (!P::has_any_floats) {
    passes.measure_narrow = &measure_narrow_rows<MeasureOf<P>, Real>;
    passes.sum_narrow = &sum_in_batch<SumGradientsOf<P>, Mode::plain, Real>;
    if constexpr (P::centred && !has_halves<P>)
      passes.sum_narrow_pivoted = &sum_in_batch<SumGradientsOf<P>, Mode::rows, Real>;
    passes.write_pairs = &write_pairs<P, Real>;
    if constexpr (streams_pairs<P>) passes.write_column = &write_column<P, Real>;
    if constexpr (has_early_terms<P>) passes.run_early_terms = &run_early_terms<P, Real>;
    // With AVX2 a second sum spills from these loops, and in cache conversions fill the ALUs.
    if constexpr (has_wide_registers && has_halves<P>) {
      passes.sum_and_write_pairs = &sum_and_write_pairs<P, Real>;
    } else if constexpr (has_wide_registers || (NORMKIT_TARGET == 256 && !P::centred)) {
      passes.overlap_from_memory = &write_and_sum<true, P, Real>;
      if constexpr (!has_halves<P>) passes.overlap_in_cache = &write_and_sum<false, P, Real>;
    }
  }
  return passes;
}
template <class P> inline constexpr auto passes_of = make_passes<P>();

template <class P, class Real>
std::enable_if_t<P::backward, Index> run_rows(const P& p, const Job<Real>& job) {
  const Operand* aligned = &p.source.x;
  if constexpr (!is_none<decltype(p.input.dx)>) aligned = &p.input.dx;
  return run_passes(&p, job, passes_of<P>, p.source.x, *aligned,
                    {has_fixed_parameters(p), suits_early_terms(p, job)});
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
