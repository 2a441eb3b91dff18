// The backward's loops for any contiguous rows, one at a time. All others are shorter ways.
#ifndef NORMKIT_ROWS_BACKWARD_SINGLE
#define NORMKIT_ROWS_BACKWARD_SINGLE
#include "normkit/detail/rows/backward_rows.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/backward_single.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Completes a row's coefficients. Returns false if its sums are too large.
template <bool Centred, class Real>
NORMKIT_HOT bool set_means(const Job<Real>& job, const Sums<Real>& sums, Real* of) {
  Lane<Real> products = sums.products, values = sums.values;
  if (NORMKIT_UNLIKELY(to_means<Centred>(job, products, values) != 0)) return false;
  of[coefficient::minus_projection * Stats<Real>::capacity] = products.first_lane();
  of[coefficient::gradient_mean * Stats<Real>::capacity] = values.first_lane();
  return true;
}

// Row by row, as the CPU then foresees the reads.
template <class Terms, class Real>
Index sum_rows(const RowBatch<Real>& rows, const Job<Real>& job, Index row, Index to) {
  auto input = *static_cast<const typename Terms::Input*>(rows.pipeline);
  move_on(input, rows.first + row);
  const Index width = rows.width;
  do {
    OneGroup<Real> group(rows.of + row, rows.capacity);
    LineSums<Real> line{};
    sum_line<Terms, Mode::rows>(input, group, width, line);
    if (!set_means<Terms::centred>(job, line.total, rows.of + row)) break;
    move_on(input, 1);
  } while (++row < to);
  return row;
}

template <class P, class Real, class A, class B>
NORMKIT_HOT void write_block(const P& p, const RowBatch<Real>& rows, A at, const B& weight,
                             B& dweight, B& dbias) {
  P row = p;
  const Real *of = rows.of, *const end = of + rows.count;
  do {
    if (A::mode == Mode::rows && NORMKIT_UNLIKELY(rows.ahead != 0)) {
      if (has_wide_registers) request<A::B::lanes>(row, opaque(at.i) + rows.ahead);
      request_seam(row, at.i, B::in_use(at.count));
    }
    write_block(row, OneGroup<Real>(of, rows.capacity), at, weight, dweight, dbias);
    move_on<false>(row, 1);
  } while (++of != end);
}

// One partial block of all the rows.
template <class P, class Real, class Count = int>
void write_part(const RowBatch<Real>& rows, Index i, int count) {
  if constexpr (has_twin_for_few<P, Count>) {
    if (ends_in_few<Real>(count)) return write_part<P, Real, Few>(rows, i, count);
  }
  P p = *static_cast<const P*>(rows.pipeline);
  move_on(p, rows.first);
  write(p, rows, At<Real, Mode::rows, false, Count>{i, Count{count}});
}

// One whole block of all the rows, which are plain and in cache.
template <class P, class Real> void write_column(const RowBatch<Real>& rows, Index i) {
  P p = *static_cast<const P*>(rows.pipeline);
  move_on<false>(p, rows.first);
  write(p, rows, At<Real, Mode::plain, false>{i, {}, Streaming::never, true});
}

// The whole blocks of any rows.
template <class P, class Real> void write_singly(const RowBatch<Real>& rows, Index from, Index to) {
  constexpr Index lanes = Block<Real>::lanes;
  P p = *static_cast<const P*>(rows.pipeline);
  move_on(p, rows.first + from);
  const Index head = rows.head, end = rows.end, ahead = rows.ahead;
  const Real *of = rows.of + from, *const last = rows.of + to;
  do {
    OneGroup<Real> group(of, rows.capacity);
    Index i = head;
    do {
      if (ahead != 0) request<lanes>(p, opaque(i) + ahead);
      write(p, group, At<Real, Mode::rows, false>{i, {}, Streaming::try_pieces});
    } while ((i += lanes) < end);
    move_on<false>(p, 1);
  } while (++of != last);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
