// The backward on two plain rows at a time, which share each load and store of the parameters.
#ifndef NORMKIT_ROWS_BACKWARD_PAIRS
#define NORMKIT_ROWS_BACKWARD_PAIRS
#include "normkit/detail/rows/backward_rows.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/backward_pairs.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class P> inline constexpr bool has_halves =
    is_half<std::remove_const_t<typename decltype(P::dy)::Element>>;

// Whether pairs can stream, and so may take wide rows from memory.
template <class P> inline constexpr bool streams_pairs =
    has_wide_registers && !has_halves<P> && !P::has_any_floats;

// A row and the next, with their coefficients in registers.
template <class P, class Real = typename P::Real> struct TwoRows {
  OneGroup<Real> first, second;
  P below;

  NORMKIT_HOT TwoRows(const P& p, const Real* of)
      : first(of, Stats<Real>::capacity), second(of + 1, Stats<Real>::capacity), below(p) {
    move_on<false>(below, 1);
  }
};

template <class P, class A, class B>
NORMKIT_HOT void write_block(const P& p, const TwoRows<P>& rows, A at, const B& weight, B& dweight,
                             B& dbias) {
  write_block(p, rows.first, at, weight, dweight, dbias);
  write_block(rows.below, rows.second, at, weight, dweight, dbias);
}

// Where a pair leaves its other requests to the CPU, those of an added gradient still save up to a
// fifth, as nothing else reads memory while it is written (Zen 5).
template <class P, class Real>
NORMKIT_HOT void request_addend(P& p, const RowBatch<Real>& rows, Index i) {
  if constexpr (streams_pairs<P> && !is_none<decltype(p.input.addend)>) {
    if (rows.ahead == 0 || rows.pairs_request) return;
    request<Block<Real>::lanes>(p.input, opaque(i) + 2 * p.input.addend.pitch);
    request<Block<Real>::lanes, true>(p.input,
                                      opaque(i) + tuning::addend_step_bytes / Index{sizeof(Real)});
  }
}

// The whole blocks of an even number of rows.
template <class P, class Real> void write_pairs(const RowBatch<Real>& rows, Index from, Index to) {
  constexpr Index lanes = Block<Real>::lanes;
  constexpr auto streaming = streams_pairs<P> ? Streaming::try_registers : Streaming::never;
  P p = *static_cast<const P*>(rows.pipeline);
  move_on<false>(p, rows.first + from);
  const Index head = rows.head, end = rows.end;
  // AVX2 has no time for requests.
  const Index ahead = has_wide_registers && rows.pairs_request ? rows.ahead : 0;
  const Real *of = rows.of + from, *const last = rows.of + to;
  do {
    TwoRows<P> two(p, of);
    Index i = head;
    do {
      if (NORMKIT_UNLIKELY(ahead != 0))
        request<lanes>(p, opaque(i) + ahead), request<lanes>(two.below, opaque(i) + ahead);
      request_addend(p, rows, i), request_addend(two.below, rows, i);
      write(p, two, At<Real, Mode::plain, false>{i, {}, streaming, true});
    } while ((i += lanes) < end);
    move_on<false>(p, 2);
  } while ((of += 2) != last);
}

// Adds one block of both rows to their sums, which are by term and then by row.
template <class P, class A, class B>
NORMKIT_HOT void add_both(const P& p, const TwoRows<P>& rows, A at, B (&sums)[term::all][2]) {
  Parameters<typename P::Real> shared;
  shared.load(p, at);
  const WithParameters<A> place{at, shared};
  SumGradientsOf<P>::add(p, rows.first, place, sums[0][0], sums[1][0]);
  SumGradientsOf<P>::add(rows.below, rows.second, place, sums[0][1], sums[1][1]);
}

template <class P> NORMKIT_HOT void request_ahead(P& p, Index i, Index ahead, bool is_near) {
  if (NORMKIT_UNLIKELY(ahead != 0))
    request_in_steps<Block<typename P::Real>::lanes>(opaque(i), ahead, is_near, p.source, p);
}

// Completes their coefficients, with each row in one half of a vector. Returns false if any sum is
// too large.
template <class P, class Real>
NORMKIT_HOT bool sum_pair(P& p, const Job<Real>& job, Index width, Index ahead, Real* of) {
  using B = Block<Real>;
  using V = Vector<Real>;
  using Sum = ChunkSum<SumGradientsOf<P>, Mode::plain>;
  static_assert(Sum::blocks == 1);
  constexpr int terms = P::centred ? 2 : 1;
  TwoRows<P> two(p, of);
  B zero = B::broadcast(0);
  V totals[] = {-zero.low, -zero.low}, errors[term::all]{};  // so the first carry changes no bit
  Index start = 0;
  do {
    const Index end = lesser(start + Sum::chunk, width), whole = end & -B::lanes;
    B sums[term::all][2] = {{zero, zero}, {zero, zero}};
    for (Index i = start; i < whole; i += B::lanes) {
      request_ahead(p, i, ahead, job.traffic.is_near);
      add_both(p, two, At<Real, Mode::plain, Sum::split>{i, {}}, sums);
    }
    NORMKIT_UNROLL
    for (int k = 0; k < terms; ++k) stay_in_registers(sums[k]);
    if (NORMKIT_UNLIKELY(whole < end))
      add_both(p, two, At<Real, Mode::plain, Sum::split, int>{whole, int(end - whole)}, sums);
    NORMKIT_UNROLL
    for (int k = 0; k < terms; ++k) {
      carry(sum_both(fold_blocks<Sum::split, 1>(sums[k]), fold_blocks<Sum::split, 1>(sums[k] + 1)),
            totals[k], errors[k]);
    }
  } while ((start += Sum::chunk) < width);
  if (NORMKIT_UNLIKELY(to_means<P::centred>(job, totals[0], totals[1]) != 0)) return false;
  NORMKIT_UNROLL
  for (int k = 0; k < terms; ++k) {
    Real* const means = of + (coefficient::minus_projection + k) * Stats<Real>::capacity;
    means[0] = totals[k].first_lane();
    means[1] = permuted<Folded<V::lanes / 2, true>>(totals[k], totals[k]).first_lane();
  }
  return true;
}

// For 16-bit rows, which are bound by their conversions: the sums share the weight's too. One row's
// requests go beside the sums and the other's beside the stores, so that memory never waits.
template <class P, class Real>
Index sum_and_write_pairs(const RowBatch<Real>& rows, const Job<Real>& job, Index from, Index to) {
  P p = *static_cast<const P*>(rows.pipeline);
  move_on<false>(p, rows.first + from);
  const Index width = rows.width, head = rows.head, end = rows.end, ahead = rows.ahead;
  const bool is_near = job.traffic.is_near;
  Real *of = rows.of + from, *const last = rows.of + to;
  while (sum_pair(p, job, width, ahead, of)) {
    TwoRows<P> two(p, of);
    Index i = head;
    do {
      request_ahead(two.below, i, ahead, is_near);
      write(p, two, At<Real, Mode::plain, false>{i, {}, Streaming::try_registers, true});
    } while ((i += Block<Real>::lanes) < end);
    move_on<false>(p, 2);
    of += 2;
    if (of == last) break;
  }
  return of - rows.of;
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
