// The arithmetic on one block, shared by every traversal. docs/maths.md derives it.
//
// `Usual` promises that scale and gain are 1. It leaves out those multiplications, which are exact,
// so it never changes a bit.

// A coefficient for one group in all lanes, or for 16 neighbouring groups across the lanes.
template <bool Across, class Real>
NORMKIT_INLINE Block<Real> coefficient(const GroupBatch<Real>& g, int which, Index lane) {
  if constexpr (Across) {
    return Block<Real>::load(g.of[which] + lane);
  } else {
    return Block<Real>::broadcast(g.of[which][lane]);
  }
}

// The sums over one chunk of a group.
template <class Real, bool Centred, bool Backward> struct Sums {
  using B = Block<Real>;
  B squares, values, products, gradients;

  static constexpr bool uses(int which) { return uses_term(Centred, Backward, which); }
  static NORMKIT_INLINE Sums zero() {
    B none = B::broadcast(0);
    return {none, none, none, none};
  }
  NORMKIT_INLINE void add(const B& d) {
    squares = d.fma(d, squares);
    if constexpr (Centred) values = values + d;
  }
  NORMKIT_INLINE void add_gradient(const B& d, const B& g) {
    products = g.fma(d, products);
    if constexpr (Centred) gradients = gradients + g;
  }

  // Adds the chunk that begins at `start` to running totals, `spacing` apart for each term, by
  // Kahan's method.
  NORMKIT_INLINE void carry(Real* totals, Real* errors, Index spacing, Index start) const {
    if (start == 0) return carry_all<true>(totals, errors, spacing, false);
    carry_all<false>(totals, errors, spacing, start > tuning::chunk);
  }
  template <bool First>
  NORMKIT_INLINE void carry_all(Real* totals, Real* errors, Index spacing, bool has_error) const {
    carry_one<First, term::squares>(squares, totals, errors, spacing, has_error);
    carry_one<First, term::values>(values, totals, errors, spacing, has_error);
    carry_one<First, term::products>(products, totals, errors, spacing, has_error);
    carry_one<First, term::gradients>(gradients, totals, errors, spacing, has_error);
  }
  template <bool First, int Term> static NORMKIT_INLINE void carry_one(B sum, Real* totals,
                                                                       Real* errors, Index spacing,
                                                                       bool has_error) {
    if constexpr (uses(Term)) {
      const Index at = Term * spacing;
      if constexpr (First) return sum.store(totals + at);
      if (has_error) sum = sum - B::load(errors + at);
      B before = B::load(totals + at);
      B after = before + sum;
      after.store(totals + at);
      ((after - before) - sum).store(errors + at);
    }
  }
};

// Measures with any scale, pivot, gain and unit.
template <class Real, bool Centred, bool Backward> struct Gauge {
  using B = Block<Real>;
  using G = GroupBatch<Real>;
  B scale, minus_pivot, gain, unit;

  template <bool Across> static NORMKIT_INLINE Gauge of(const G& g, Index lane) {
    B scale = coefficient<Across>(g, G::scale, lane);
    return {scale, coefficient<Across>(g, G::minus_pivot, lane),
            Backward ? coefficient<Across>(g, G::gain, lane) : scale,
            Backward ? coefficient<Across>(g, G::unit, lane) : scale};
  }
  template <class Count> NORMKIT_INLINE B deviation(const B& x, Count count) const {
    if constexpr (Centred) return x.fma(scale, minus_pivot).first(count);
    return x * scale;
  }
  template <class Count>
  NORMKIT_INLINE void add(Sums<Real, Centred, Backward>& sums, const B& x, Count count) const {
    sums.add(deviation(x, count));
  }
  template <class Count> NORMKIT_INLINE void add(Sums<Real, Centred, Backward>& sums, const B& x,
                                                 const B& dy, const B& weight, Count count) const {
    B d = deviation(x, count);
    sums.add(d);
    sums.add_gradient(d * unit, dy * gain * weight);
  }
};

// x to n.
template <class Real, bool Centred> struct Normalizer {
  using B = Block<Real>;
  using G = GroupBatch<Real>;
  B scale, minus_pivot, slope, shift;

  template <bool Across> static NORMKIT_INLINE Normalizer of(const G& g, Index lane) {
    B slope = coefficient<Across>(g, G::slope, lane);
    return {coefficient<Across>(g, G::scale, lane),
            Centred ? coefficient<Across>(g, G::minus_pivot, lane) : slope, slope,
            Centred ? coefficient<Across>(g, G::shift, lane) : slope};
  }
  template <bool Usual> NORMKIT_INLINE B apply(const B& x) const {
    if constexpr (Centred) {
      return (Usual ? x + minus_pivot : x.fma(scale, minus_pivot)).fma(slope, shift);
    } else {
      return (Usual ? x : x * scale) * slope;
    }
  }
};

// dy to dx, short of the last multiplication by `factor`.
template <class Real, bool Centred> struct Projector {
  using B = Block<Real>;
  using G = GroupBatch<Real>;
  B gain, gradient_mean, minus_projection, factor;

  // A usual group's factor is its slope, and reading it from there saves a register.
  template <bool Across, bool Usual = false>
  static NORMKIT_INLINE Projector of(const G& g, Index lane) {
    B gain = coefficient<Across>(g, G::gain, lane);
    return {gain, Centred ? coefficient<Across>(g, G::gradient_mean, lane) : gain,
            coefficient<Across>(g, G::minus_projection, lane),
            coefficient<Across>(g, Usual ? G::slope : G::factor, lane)};
  }
  template <bool Usual> NORMKIT_INLINE B apply(const B& n, const B& dy, const B& weight) const {
    B g = (Usual ? dy : dy * gain) * weight;
    return n.fma(minus_projection, Centred ? g - gradient_mean : g);
  }
};

// The bias that changes nothing, not even the sign of a zero.
template <class Real> NORMKIT_INLINE Block<Real> no_bias() { return -Block<Real>::broadcast(0); }

// Taylor's series, from the given degree on.
template <int Degree, int Last, class Real>
NORMKIT_INLINE Block<Real> exponential_series(const Block<Real>& r, double factorial) {
  auto leading = Block<Real>::broadcast(static_cast<Real>(1 / factorial));
  if constexpr (Degree == Last) {
    return leading;
  } else {
    return r.fma(exponential_series<Degree + 1, Last, Real>(r, factorial * (Degree + 1)), leading);
  }
}

// e^t within two units in the last place, and infinite where it overflows. xsimd's exp exists only
// for the translation unit's own instruction set, and rounds differently from one to the next.
template <class Real> NORMKIT_INLINE Block<Real> exponential(const Block<Real>& t) {
  using B = Block<Real>;
  constexpr bool is_float = sizeof(Real) == 4;
  // Adding this rounds to an integer, and leaves it in the lowest bits with the exponent's bias.
  constexpr auto rounder = static_cast<Real>(is_float ? 0x1.8p23 + 127 : 0x1.8p52 + 1023);
  constexpr auto ln2_high = static_cast<Real>(is_float ? 0x1.62e4p-1 : 0x1.62e42feep-1);
  constexpr auto ln2_low =
      static_cast<Real>(is_float ? 1.4286068203094173e-6 : 1.9082149292705877e-10);
  B bounded = t.clamped(B::broadcast(-80), B::broadcast(is_float ? 89 : 710));
  B biased =
      bounded.fma(B::broadcast(static_cast<Real>(1.4426950408889634)), B::broadcast(rounder));
  B minus_k = B::broadcast(rounder) - biased;
  B r = minus_k.fma(B::broadcast(ln2_low), minus_k.fma(B::broadcast(ln2_high), bounded));
  return exponential_series<0, (is_float ? 7 : 13), Real>(r, 1) * biased.low_bits_as_exponent();
}

// The value that a fused source stands for.
template <Source From, class Stored, class Real>
NORMKIT_INLINE Block<Real> fuse(const Block<Real>& x, const Block<Real>& other,
                                const Block<Real>& alpha) {
  if constexpr (From == Source::add) {
    return alpha.fma(other, x).template rounded<Stored>();
  } else {
    return x * (other / (exponential<Real>(-other) + Block<Real>::broadcast(1)));
  }
}
