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
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/backward.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// dy to g.
template <class Inputs, class Group, class A>
NORMKIT_INLINE typename A::B gradient_at_n(const Inputs& in, typename A::B dy, const Group& group,
                                           A at) {
  if constexpr (A::mode == Mode::any) dy = dy * group(coefficient::gain, at.i);
  return weighted(dy, in.weight, at);
}

template <class RealType, bool Centred, class Inputs> struct SumGradients {
  using Real = RealType;
  using Input = Inputs;
  static constexpr bool centred = Centred;
  static constexpr Pass pass = Pass::sum_gradients;
  static constexpr Mode row_mode = Mode::rows;

  static NORMKIT_INLINE const Input& input_of(const Input& p) { return p; }
  template <class Group, class A>
  static NORMKIT_INLINE void add(const Inputs& in, const Group& group, A at, Block<Real>& products,
                                 Block<Real>& values) {
    Block<Real> g = gradient_at_n(in, at.load(in.dy), group, at);
    products = fma(g, normalized<Centred>(at.load(in.source.x), group, at), products);
    if constexpr (Centred) values = values + g;
  }

  // Takes or measures a row's statistics. A saved mean that is refused is still the best pivot.
  static NORMKIT_INLINE bool begin(const Inputs& in, const Job<Real>& job, const GroupRange& groups,
                                   Index row, RowStats<Real>& stats) {
    using V = Lane<Real>;
    bool is_adopted = false;
    if (Centred) stats.of[coefficient::minus_pivot] = -pinned(Real{0});
    if (job.rstd != nullptr) {
      const Real mean = Centred ? job.mean[groups[row]] : 0, rstd = job.rstd[groups[row]];
      V shift;
      is_adopted = adopt_saved<Centred>(job, V::broadcast(mean), V::broadcast(rstd), shift) == 0;
      stats.of[coefficient::slope] = rstd;
      if (Centred) stats.of[coefficient::shift] = shift.first_lane();
      if (Centred && NORMKIT_UNLIKELY(!is_adopted)) stats.of[coefficient::minus_pivot] = -mean;
    }
    using Again = Measure<Real, Centred, decltype(in.source)>;
    return (NORMKIT_LIKELY(is_adopted) ||
            Again::around_pivot(in.source, job, groups, row, stats)) &&
           V::broadcast(stats.of[coefficient::slope]).beyond(V::broadcast(Range<Real>::steep)) == 0;
  }
  static NORMKIT_INLINE bool end(const Inputs&, const Job<Real>& job, const GroupRange&, Index,
                                 Sums<Real> sums, RowStats<Real>& stats) {
    const unsigned large = estimate_gradient_means<Centred>(job, sums.products, sums.values);
    stats.of[coefficient::minus_projection] = sums.products.first_lane();
    if (Centred) stats.of[coefficient::gradient_mean] = sums.values.first_lane();
    return large == 0;
  }
};

template <class P> using SumGradientsOf =
    SumGradients<typename P::Real, P::centred, typename P::Summed>;

template <class Kind, class... Ops, class Group, class A>
NORMKIT_INLINE void write(const Backward<Kind, Ops...>& p, const Group& group, A at) {
  using Real = typename Kind::Real;
  Block<Real> dy = at.load(p.dy);
  Block<Real> n = normalized<Kind::centred>(at.load(p.source.x), group, at);
  Block<Real> g = gradient_at_n(p, dy, group, at);
  if constexpr (Kind::centred) g = g - group(coefficient::gradient_mean, at.i);
  add_term<true>(p.parameters.dweight, dy, n, at);
  add_term<false>(p.parameters.dbias, dy, n, at);
  store_dx(p.input, fma(n, group(coefficient::minus_projection, at.i), g),
           group(A::mode == Mode::any ? coefficient::factor : coefficient::slope, at.i), at);
}

template <class Kind, class... Ops, class Real>
Index run_rows(const Backward<Kind, Ops...>& p, const Job<Real>& job, const GroupRange& groups) {
  return sum_and_write<false, SumGradientsOf<Backward<Kind, Ops...>>>(p, job, groups);
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
