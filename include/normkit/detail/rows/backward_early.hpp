// The backward on one plain row at a time, whose terms join the parameters' gradients as it is
// summed. Their stores then do not queue behind those of dx, which miss L1.
#ifndef NORMKIT_ROWS_BACKWARD_EARLY
#define NORMKIT_ROWS_BACKWARD_EARLY
#include "normkit/detail/rows/backward_single.hpp"

NORMKIT_BEGIN_DETAIL
// Rows gain only if they start cache lines, and take_back_terms needs their inputs intact.
struct SuitsEarlyTerms : SkipsNone {
  using SkipsNone::operator();
  const void* inputs[3] = {};
  int count = 0;
  bool holds = true;

  template <class T, Shape Kind, bool Optional>
  NORMKIT_HOT void operator()(const Tensor<T, Kind, Optional>& tensor, const char*, Pass) {
    if constexpr (Kind == Shape::like_x) {
      if (!tensor.is_present()) return;
      const auto pitch = static_cast<std::uintptr_t>(tensor.pitch) * sizeof(T);
      holds &= (address_of(tensor.data) | pitch) % tuning::cache_line == 0;
      if constexpr (std::is_const_v<T>) inputs[count++] = tensor.data;
      for (int k = 0; !std::is_const_v<T> && k < count; ++k) holds &= inputs[k] != tensor.data;
    }
  }
};

template <class Gradient> NORMKIT_HOT void* partial_sums_of(const Gradient& gradient) {
  if constexpr (!is_none<Gradient>) return gradient.data;
  return nullptr;
}

// The terms of a row that needs the second attempt must not stay. So all rows since the partial
// sums were last clear are written again.
template <class Real> NORMKIT_COLD void take_back_terms(const RowBatch<Real>& rows, Index stopped,
                                                        void* dweight, void* dbias,
                                                        typename RowPasses<Real>::Write write) {
  const auto bytes = static_cast<std::size_t>(rows.width) * sizeof(Real);
  if (dweight != nullptr) std::memset(dweight, 0, bytes);
  if (dbias != nullptr) std::memset(dbias, 0, bytes);
  const Index first = -(rows.first % tuning::rows_per_flush);
  if (first < stopped) write(rows, first, stopped);
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/backward_early.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class P> inline constexpr bool has_early_terms =
    has_wide_registers&& P::sums_parameters&& std::is_same_v<Retyped<P, float>, P>;

// The partial sums are clear at the start where they are flushed, or where no row came before.
template <class P, class Real> NORMKIT_HOT bool suits_early_terms(P p, const Job<Real>& job) {
  if (!has_early_terms<P> || job.width * Index{sizeof(Real)} <= tuning::narrowest_early_bytes)
    return false;
  SuitsEarlyTerms visitor;
  if constexpr (has_early_terms<P>) p.visit(visitor);
  return visitor.holds && job.width % Block<Real>::lanes == 0 &&
         (job.feed != nullptr || job.groups.first == 0);
}

template <class P> struct SumGradientsAndTerms : SumGradientsOf<P> {
  using Input = P;

  template <class Group, class A, class B>
  static NORMKIT_HOT void add(const P& p, const Group& group, A at, B& products, B& values) {
    SumGradientsOf<P>::add(p, group, at, products, values);
    at.is_shared = true;
    write(p, group, at);
  }
};

// For rows of whole steps. Returns the first whose sums are too large, or else `to`.
template <class P, class Real>
Index run_early_terms(const RowBatch<Real>& rows, const Job<Real>& job, Index row, Index to) {
  using First = typename P::OnlyParameters;
  P p = *static_cast<const P*>(rows.pipeline);
  move_on<false>(p, rows.first + row);
  const Index width = rows.width;
  do {
    Real* const of = rows.of + row;
    LineSums<Real> line{};
    sum_line<SumGradientsAndTerms<First>, Mode::plain, Whole>(
        First{{}, p, {}, p.parameters}, OneGroup<Real>(of, rows.capacity), width, line);
    if (!set_means<P::centred>(job, line.total, of)) {
      take_back_terms(rows, row, partial_sums_of(p.parameters.dweight),
                      partial_sums_of(p.parameters.dbias), &write_singly<P, Real>);
      break;
    }
    OneGroup<Real> group(of, rows.capacity);
    typename P::OnlyDx second{{}, p, p.input, {}};
    Index i = 0;
    do write(second, group, At<Real, Mode::plain, false>{i, {}});
    while ((i += Block<Real>::lanes) < width);
    move_on<false>(p, 1);
  } while (++row < to);
  return row;
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
