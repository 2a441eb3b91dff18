// A forward whose narrow rows share registers: the groups of 2, 4 or 8 channels in a GroupNorm
// without positions. Every operand runs on from row to row, so that a batch is one line.
#ifndef NORMKIT_ROWS_PACKED
#define NORMKIT_ROWS_PACKED
#include "normkit/detail/rows/forward.hpp"

NORMKIT_BEGIN_DETAIL
// The pattern of one Part of a vector whose lanes are each repeated Width times.
template <int Width, int Part> struct Repeated {
  static constexpr int lane(int place, int lanes) { return (Part * lanes + place) / Width; }
};

struct HasPitch : SkipsNone {
  using SkipsNone::operator();
  Index pitch;
  bool holds;

  NORMKIT_HOT void operator()(const Operand& operand, const char*, Pass) {
    holds = holds && (operand.layout == nullptr || operand.pitch == pitch);
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/packed.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class P> inline constexpr bool may_pack =
    P::has_channels && !P::has_any_floats && kind_of_rows<P>().is_plain &&
    sizeof(typename P::Real) == 4 && Vector<typename P::Real>::lanes >= tuning::widest_packed;

// As many rows as a vector has lanes fill Width / 2 blocks. These are the coefficients of one Part.
template <class Real, int Width, int Part> struct PackedGroups {
  const Real* of;

  NORMKIT_HOT Block<Real> operator()(int which, Index) const {
    Vector<Real> rows = Vector<Real>::load(of + Index{which} * reduced_together);
    return {permuted<Repeated<Width, 2 * Part>>(rows, rows),
            permuted<Repeated<Width, 2 * Part + 1>>(rows, rows)};
  }
};

template <int Lanes, class Real> NORMKIT_HOT Vector<Real> add_halves(const Block<Real>& rows) {
  return permuted<EverySecond<0, Lanes>>(rows.low, rows.high) +
         permuted<EverySecond<1, Lanes>>(rows.low, rows.high);
}

// One vector of their sums, in which each row has so many Lanes left. This is the tree of
// reduce.hpp without its zeros, so the bits are those of a row alone.
template <class Terms, Mode M, int Width, int Lanes = 1, int Part = 0, class Real>
NORMKIT_HOT void sum_parts(const typename Terms::Input& input, const Real* of,
                           Vector<Real>& products, Vector<Real>& values) {
  using B = Block<Real>;
  B wider_products = B::broadcast(0), wider_values = wider_products;
  if constexpr (2 * Lanes == Width) {
    Terms::add(input, PackedGroups<Real, Width, Part>{of},
               At<Real, M, false>{Index{Part} * B::lanes, {}}, wider_products, wider_values);
  } else {
    sum_parts<Terms, M, Width, 2 * Lanes, 2 * Part>(input, of, wider_products.low,
                                                    wider_values.low);
    sum_parts<Terms, M, Width, 2 * Lanes, 2 * Part + 1>(input, of, wider_products.high,
                                                        wider_values.high);
  }
  products = add_halves<Lanes>(wider_products), values = add_halves<Lanes>(wider_values);
}

template <class Terms, Mode M, int Width, class Real>
void sum_packed_rows(NarrowBatch<Real>& batch) {
  using V = Vector<Real>;
  auto input = *static_cast<const typename Terms::Input*>(batch.pipeline);
  move_on(input, batch.first);
  NORMKIT_ROLLED
  for (int k = 0; k < reduced_together; k += V::lanes, move_on(input, V::lanes)) {
    V products, values;
    sum_parts<Terms, M, Width>(input, batch.of[0] + k, products, values);
    products.store(batch.lanes[term::products].spent() + k);
    values.store(batch.lanes[term::values].spent() + k);
  }
}

template <class Terms, int Width, class Real = typename Terms::Real>
inline constexpr NarrowSums<Real> packed_sums{
    &sum_packed_rows<Terms, Mode::plain, Width, Real>, &estimate_batch<true, Real, true>,
    &sum_packed_rows<Terms, Mode::rows, Width, Real>, &around_pivot<Terms, Real>};

template <int Width, int Part = 0, class P, class Real>
NORMKIT_HOT void write_parts(const P& p, const Real* of) {
  write(p, PackedGroups<Real, Width, Part>{of},
        At<Real, Mode::rows, false>{Index{Part} * Block<Real>::lanes, {}});
  if constexpr (2 * (Part + 1) < Width) write_parts<Width, Part + 1>(p, of);
}

// A batch is cut short only before a row that needs the second attempt.
template <class P, int Width, class Real> void write_packed_rows(NarrowBatch<Real>& batch) {
  constexpr int lanes = Vector<Real>::lanes;
  if (NORMKIT_UNLIKELY(batch.count < reduced_together)) return write_narrow_rows<P, Real>(batch);
  P p = *static_cast<const P*>(batch.pipeline);
  move_on(p, batch.first);
  NORMKIT_ROLLED
  for (int k = 0; k < reduced_together; k += lanes, move_on(p, lanes))
    write_parts<Width>(p, batch.of[0] + k);
}

// As run_rows, but it packs the rows where they make whole batches.
template <int Width = tuning::widest_packed, class P, class Real>
NORMKIT_HOT Index run_rows_packed(const P& p, const Job<Real>& job) {
  if constexpr (Width > 1) {
    if (job.width != Width) return run_rows_packed<Width / 2>(p, job);
    HasPitch packs{{}, Width, job.groups.count % reduced_together == 0};
    P(p).visit(packs);
    if (packs.holds) {
      return run_narrow_rows(&p, job, packed_sums<MeasureOf<P>, Width>,
                             &write_packed_rows<P, Width, Real>, nullptr, 0);
    }
  }
  return run_rows(p, job);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
