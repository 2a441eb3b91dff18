// From the sums of a batch of groups to their coefficients, 16 groups at a time.

template <class Real>
NORMKIT_INLINE Block<Real> load_statistic(const Real* from, const GroupRange& range, int lane) {
  const int count = lanes_in(range.count - lane);
  if (range.stride == 1) return Block<Real>::load(from + range[lane], count);
  Real gathered[tuning::lanes] = {};
  for (int i = 0; i < count; ++i) gathered[i] = from[range[lane + i]];
  return Block<Real>::load(gathered);
}

template <class Real> NORMKIT_NOINLINE void store_statistic(const Real* values, Real* to,
                                                            const GroupRange& range, int lane) {
  const int count = lanes_in(range.count - lane);
  if (range.stride == 1) return Block<Real>::load(values).store(to + range[lane], count);
  for (int i = 0; i < count; ++i) to[range[lane + i]] = values[i];
}

// The first attempt needs no scale, and its pivot is zero or the saved mean. Zero suits
// activations, whose mean is small beside their spread, and costs neither a reduction nor a
// subtraction.
template <class Real, bool Backward>
void open_groups(const Job<Real>& job, GroupBatch<Real>& g, const GroupRange& range) {
  using B = Block<Real>;
  using G = GroupBatch<Real>;
  B one = B::broadcast(1);
  for (int lane = 0; lane < range.count; lane += tuning::lanes) {
    B pivot = B::broadcast(0);
    if constexpr (Backward) {
      if (job.mean != nullptr) pivot = load_statistic(job.mean, range, lane);
      one.store(g.of[G::gain] + lane);
      one.store(g.of[G::unit] + lane);
    }
    one.store(g.of[G::scale] + lane);
    (-pivot).store(g.of[G::minus_pivot] + lane);
  }
}

template <class Real, bool Centred, bool Backward>
bool settle_groups(const Job<Real>& job, GroupBatch<Real>& g, const GroupRange& range) {
  using B = Block<Real>;
  using G = GroupBatch<Real>;
  using R = Range<Real>;
  B one = B::broadcast(1);
  B tiny = B::broadcast(R::tiny);
  B huge = B::broadcast(R::huge);
  B inverse_count = B::broadcast(job.inverse_count);
  unsigned any_doubt = 0;
  for (int lane = 0; lane < range.count; lane += tuning::lanes) {
    B square = B::load(g.sum[term::squares] + lane) * inverse_count;
    B scale = B::load(g.of[G::scale] + lane);
    unsigned doubt = (scale - one).beyond(tiny) | square.beyond(huge);
    B variance = square;
    B minus_offset = square;
    if constexpr (Centred) {
      minus_offset = B::load(g.sum[term::values] + lane) * -inverse_count;
      B offset_squared = minus_offset * minus_offset;
      variance = square - offset_squared;
      doubt |= (offset_squared * B::broadcast(job.centring)).beyond(square);
      // Where the squares underflow, only this finds a constant group.
      const unsigned underflows = tiny.beyond(square);
      if (underflows != 0) doubt |= underflows & minus_offset.beyond(square);
    }
    B spread = variance + B::broadcast(static_cast<Real>(job.epsilon));
    doubt |= spread.beyond(huge) | tiny.beyond(spread);
    B rstd = Backward && job.rstd != nullptr ? load_statistic(job.rstd, range, lane)
                                             : one / spread.root();
    rstd.store(g.of[G::slope] + lane);
    if constexpr (Centred) (minus_offset * rstd).store(g.of[G::shift] + lane);

    if constexpr (Backward) {
      B covariance = B::load(g.sum[term::products] + lane) * inverse_count;
      if constexpr (Centred) {
        B gradient_mean = B::load(g.sum[term::gradients] + lane) * inverse_count;
        gradient_mean.store(g.of[G::gradient_mean] + lane);
        covariance = minus_offset.fma(gradient_mean, covariance);
        doubt |= gradient_mean.beyond(huge);
      }
      B minus_projection = -covariance * rstd;
      minus_projection.store(g.of[G::minus_projection] + lane);
      rstd.store(g.of[G::factor] + lane);
      doubt |= minus_projection.beyond(huge) | rstd.beyond(B::broadcast(R::steep));
    } else {
      if (job.rstd != nullptr) store_statistic(g.of[G::slope] + lane, job.rstd, range, lane);
      if (Centred && job.mean != nullptr) {
        Real mean[tuning::lanes];
        (-minus_offset - B::load(g.of[G::minus_pivot] + lane)).store(mean);
        store_statistic(mean, job.mean, range, lane);
      }
    }
    doubt &= (1U << lanes_in(range.count - lane)) - 1;
    g.doubtful[lane / tuning::lanes] = doubt;
    any_doubt |= doubt;
  }
  return any_doubt != 0;
}
