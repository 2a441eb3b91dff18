// Parameter gradients on their way from fp32 partial sums, through double totals, to their output.
#ifndef NORMKIT_ROWS_TOTALS
#define NORMKIT_ROWS_TOTALS
#include "normkit/detail/rows/forward.hpp"

NORMKIT_BEGIN_DETAIL
// Each to its own, which lie `step` apart. A backend's `move_partial` may clear the terms.
template <class Real>
NORMKIT_INLINE void add_terms_to_totals(void (*move_partial)(Real*, Index, double*), Real* terms,
                                        Index count, double* totals, Index step) {
  if (step == 1) return move_partial(terms, count, totals);
  for (Index i = 0; i < count; ++i, totals += step) *totals = pinned(*totals + as_double(terms[i]));
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/totals.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Adds partial sums to as many totals, and clears them.
template <class Real> void move_partial(Real* partial, Index count, double* totals) {
  using D = Block<double>;
  Index i = 0;
  for (; i + D::lanes <= count; i += D::lanes) {
    (D::load(totals + i) + D::load(partial + i)).store(totals + i);
    NORMKIT_UNROLL
    for (int k = 0; k < D::lanes; k += Vector<Real>::lanes)
      Vector<Real>::broadcast(0).store(partial + i + k);
  }
  for (; i < count; ++i) {
    totals[i] += as_double(partial[i]);
    partial[i] = 0;
  }
}

template <class Real> void add_terms(const Real* terms, Index count, Real* sums) {
  using B = Block<Real>;
  for (Index i = 0; i < count; i += B::lanes) {
    const int part = lanes_in<Real>(count - i);
    (B::load(sums + i, part) + B::load(terms + i, part)).store(sums + i, part);
  }
}

template <class RealType> struct SumValues {
  using Real = RealType;
  using Input = const Real*;
  static constexpr bool centred = false;
  static constexpr Pass pass = Pass::sum_gradients;

  template <class A>
  static NORMKIT_HOT void add(Input terms, Absent, A at, Block<Real>& sum, Block<Real>&) {
    sum = sum + Block<Real>::load(terms + at.i, at.count);
  }
};

// Adds each run of terms to one total. None is longer than a chunk, and 16 share their reduction.
template <class Real>
void add_runs(const Real* terms, Index pitch, Index runs, Index count, double* totals, Index step) {
  using Sum = ChunkSum<SumValues<Real>, Mode::plain>;
  Reducer<Reduction::sum, Real> lanes;
  for (; runs > 0; runs -= reduced_together) {
    const auto some = lesser<Index>(runs, reduced_together);
    if (some < reduced_together) lanes.clear();
    for (Index k = 0; k < some; ++k, terms += pitch) {
      if (is_tuned &&
          NORMKIT_LIKELY(count == Vector<Real>::lanes)) {  // as write_folding leaves them
        lanes.set(k, Vector<Real>::load(terms));
      } else if (is_tuned && count > 0 && count <= Block<Real>::lanes) {
        Block<Real> all = Block<Real>::load(terms, static_cast<int>(count));
        lanes.set(k, fold_blocks<false, 1>(&all));
      } else {
        Sum sum;
        sum.add_all(terms, none, 0, count);
        lanes.set(k, fold_blocks<false, Sum::blocks>(sum.products));
      }
    }
    Real sums[reduced_together];
    for (int k = 0; k < some; k += Vector<Real>::lanes) lanes.results(k).store(sums + k);
    add_terms_to_totals(&move_partial<Real>, +sums, some, totals, step);
    totals += some * step;
  }
}

// to = totals, or to += totals, rounded once.
template <class Real> void round_totals(const double* totals, Index count, Real* to, bool adds) {
  using D = Block<double>;
  Index i = 0;
  for (; i + D::lanes <= count; i += D::lanes)
    (adds ? D::load(totals + i) + D::load(to + i) : D::load(totals + i)).store(to + i);
  for (; i < count; ++i)
    to[i] = static_cast<Real>(adds ? pinned(totals[i] + as_double(to[i])) : totals[i]);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
