// Parameter gradients on their way from fp32 partial sums, through double totals, to their output.

// Adds `count` partial sums to as many totals (step 1) or to a single one (step 0), and clears
// them. `partial` is padded to whole blocks.
template <class Real>
NORMKIT_NOINLINE void move_to_totals(Real* partial, Index count, double* totals, Index step) {
  using D = Block<double>;
  auto zero = Block<Real>::broadcast(0);
  if (step == 0) {
    D sum = D::broadcast(0);
    for (Index i = 0; i < count; i += tuning::lanes) {
      sum = sum + D::load(partial + i);
      zero.store(partial + i);
    }
    double lanes[tuning::lanes];
    sum.store(lanes);
    for (const double lane : lanes) *totals = pinned(*totals + lane);
    return;
  }
  Index i = 0;
  for (; i + tuning::lanes <= count; i += tuning::lanes) {
    (D::load(totals + i) + D::load(partial + i)).store(totals + i);
    zero.store(partial + i);
  }
  for (; i < count; ++i) {
    totals[i] += as_double(partial[i]);
    partial[i] = 0;
  }
}

// values = totals, or values += totals, rounded once. Both are padded to whole blocks.
template <class Real> void round_totals(const double* totals, Real* values, int count, bool add) {
  using D = Block<double>;
  for (int i = 0; i < count; i += tuning::lanes) {
    D total = D::load(totals + i);
    (add ? total + D::load(values + i) : total).store(values + i);
  }
}
