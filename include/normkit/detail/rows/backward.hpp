// The backward on contiguous rows: take or measure the statistics, sum the gradients, write.
#ifndef NORMKIT_ROWS_BACKWARD
#define NORMKIT_ROWS_BACKWARD
#include "normkit/detail/ops/gradients.hpp"
#include "normkit/detail/rows/forward.hpp"

NORMKIT_BEGIN_DETAIL
// What the sums of a backward read.
template <class X, class Dy, class WeightValues> struct BackwardInputs {
  Source<X> source;
  Dy dy;
  Weight<WeightValues> weight;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    source.visit(visitor);
    visitor(dy, "dy", Pass::sum_gradients);
    weight.visit(visitor, Pass::sum_gradients);
  }
};

template <class Kind, class Inputs, class InputOp, class ParameterOp> struct Backward : Kind,
                                                                                        Inputs {
  using Summed = Inputs;
  static constexpr bool backward = true;
  static constexpr bool buffered = false, surveys = false, uses_stash = false;
  static constexpr bool writes = !is_none<decltype(InputOp::dx)> ||
                                 !is_none<decltype(InputOp::dresidual)> ||
                                 !std::is_same_v<ParameterOp, ParameterGradients<None, None>>;

  InputOp input;
  ParameterOp parameters;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    Inputs::visit(visitor);
    input.visit(visitor);
    parameters.visit(visitor);
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const { input.check(geometry); }
  NORMKIT_INLINE const auto& main_output() const { return input.dx; }
  const Operand& key() const { return this->source.x; }
};

// Whether all lines have the same one.
constexpr bool is_fixed(None) { return true; }
constexpr bool is_fixed(const Operand& parameter) { return parameter.pitch == 0; }
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/backward.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// dy to g.
template <class Group, class A> NORMKIT_HOT typename A::B gradient_at_n(typename A::B dy,
                                                                        const typename A::B& weight,
                                                                        const Group& group, A at) {
  if constexpr (A::mode == Mode::any) dy = dy * group(coefficient::gain, at.i);
  return dy * weight;
}

template <class RealType, bool Centred, class Inputs> struct SumGradients {
  using Real = RealType;
  using Input = Inputs;
  static constexpr bool centred = Centred;
  static constexpr Pass pass = Pass::sum_gradients;

  template <class Group, class A> static NORMKIT_HOT void add(const Inputs& in, const Group& group,
                                                              A at, Block<Real>& products,
                                                              Block<Real>& values) {
    Block<Real> g = gradient_at_n(at.load(in.dy), weight_at(in.weight, at), group, at);
    products = fma(g, normalized<Centred>(at.load(in.source.x), group, at), products);
    if constexpr (Centred) values = values + g;
  }
};

template <class P> using SumGradientsOf =
    SumGradients<typename P::Real, P::centred, typename P::Summed>;

// The coefficients of consecutive rows that have the same parameters.
template <class Real> struct SharingRows {
  const Real *first, *end;

  NORMKIT_HOT Block<Real> operator()(int which, Index) const {
    return Block<Real>::broadcast(first[which * Stats<Real>::capacity]);
  }
};

template <class Real> NORMKIT_HOT bool next_row(SharingRows<Real>& rows) {
  return ++rows.first != rows.end;
}
template <class Group> NORMKIT_HOT bool next_row(Group&) { return false; }

// One block of a line, or of all the sharing rows, which then load and store the parameters once.
template <class Kind, class... Ops, class Group, class A>
NORMKIT_HOT void write(const Backward<Kind, Ops...>& p, const Group& groups, A at) {
  using B = typename A::B;
  B weight = weight_at(p.weight, at);
  B dweight = sum_so_far(p.parameters.dweight, at), dbias = sum_so_far(p.parameters.dbias, at);
  auto row = p;
  Group group = groups;
  A here = at;
  if constexpr (A::mode == Mode::rows) move_on<false>(row, 0, at.i), here.i = 0;
  do {
    B dy = here.load(row.dy);
    B n = normalized<Kind::centred>(here.load(row.source.x), group, here);
    B g = gradient_at_n(dy, weight, group, here);
    if constexpr (Kind::centred) g = g - group(coefficient::gradient_mean, here.i);
    dweight = fma(dy, n, dweight);
    dbias = dy + dbias;
    store_dx(row.input, fma(n, group(coefficient::minus_projection, here.i), g),
             group(A::mode == Mode::any ? coefficient::factor : coefficient::slope, here.i), here);
    if constexpr (A::mode == Mode::rows) move_on<false>(row, 1);
  } while (next_row(group));
  store_sum(p.parameters.dweight, dweight, at);
  store_sum(p.parameters.dbias, dbias, at);
}

template <class P, class Real> void write_rows(const void* pipeline, Index first,
                                               SharingRows<Real> rows, Index width, Index ahead) {
  P p = *static_cast<const P*>(pipeline);
  move_on(p, first);
  write_line<Mode::rows, false>(p, rows, width, ahead);
}

// Completes the coefficients of `count` rows. Returns those before the first whose sums are too
// large.
template <class Terms, class Real> Index sum_rows(const void* pipeline, const Job<Real>& job,
                                                  Index first, Index count, Real* coefficients) {
  constexpr Index capacity = Stats<Real>::capacity;
  const Index width = job.width;
  auto input = *static_cast<const typename Terms::Input*>(pipeline);
  move_on(input, first);
  Index row = 0;
  do {
    LineSums<Real> line{};
    sum_line<Terms, Mode::rows>(input, OneGroup<Real>(coefficients + row, capacity), width, line);
    Sums<Real>& sums = line.total;
    if (NORMKIT_UNLIKELY(to_means<Terms::centred>(job, sums.products, sums.values) != 0)) break;
    coefficients[coefficient::minus_projection * capacity + row] = sums.products.first_lane();
    if (Terms::centred)
      coefficients[coefficient::gradient_mean * capacity + row] = sums.values.first_lane();
    move_on(input, 1);
  } while (++row < count);
  return row;
}

// The three passes of one pipeline, whose first parts are what the first two read.
template <class Real> struct RowPasses {
  const void* pipeline;
  AroundPivot<Real> measure;
  Index (*sum)(const void*, const Job<Real>&, Index first, Index count, Real* coefficients);
  void (*write)(const void*, Index first, SharingRows<Real>, Index width, Index ahead);
  Index pitch;
  bool has_fixed_parameters;
};

// Sums a few rows and then writes them together.
template <class Real>
NORMKIT_NOINLINE Index run_passes(const RowPasses<Real>& passes, const Job<Real>& job) {
  constexpr Index capacity = Stats<Real>::capacity;
  const Index width = job.width, count = job.groups.count;
  // Wide rows that come from memory gain more by requesting the next than by sharing.
  const bool prefetches = job.traffic.prefetches && width >= tuning::aligned_store_width;
  const Index ahead = prefetches ? passes.pitch + tuning::prefetch_elements : 0;
  Index most = passes.has_fixed_parameters && !prefetches ? 2 : 1;
  // A power of two, so that a batch never wraps round in the statistics.
  while (most > 1 && most < tuning::most_sharing_rows &&
         2 * most * width <= tuning::sharing_elements)
    most *= 2;
  Stats<Real> stats;
  Marks unknown{};
  for (Index first = 0; first < count; first += most) {
    const Index slot = first & (capacity - 1), wanted = lesser(most, count - first);
    if (slot == 0)
      unknown = adopt_saved_stats(job.part(first, capacity), stats, Range<Real>::steep);
    Real* const coefficients = stats.of[0] + slot;
    Index rows = wanted;
    for (Index k = 0; unknown.from(slot) != 0 && k < rows; ++k) {
      if (unknown[slot + k] &&
          !passes.measure(passes.pipeline, job, first + k, coefficients + k, capacity))
        rows = k;
    }
    if (rows > 0) rows = passes.sum(passes.pipeline, job, first, rows, coefficients);
    if (rows > 0)
      passes.write(passes.pipeline, first, {coefficients, coefficients + rows}, width, ahead);
    if (rows < wanted) return first + rows;
  }
  return count;
}

// Returns the number of rows before the first that needs the second attempt.
template <class P, class Real>
std::enable_if_t<P::backward, Index> run_rows(const P& p, const Job<Real>& job) {
  const bool fixed =
      is_fixed(p.weight.values) && is_fixed(p.parameters.dweight) && is_fixed(p.parameters.dbias);
  return run_passes({&p, &MeasureOf<P>::around_pivot, &sum_rows<SumGradientsOf<P>, Real>,
                     &write_rows<P, Real>, p.source.x.pitch, fixed},
                    job);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
