// GroupNorm's sums, which are taken channel by channel and added in double. In a backward, those of
// dy * n and dy are a channel's terms of dweight and dbias. Times its weight, they are also its
// share of the group's sums, so the last pass writes only dx.
#ifndef NORMKIT_STRIDED_CHANNEL_SUMS
#define NORMKIT_STRIDED_CHANNEL_SUMS
#include "normkit/detail/rows/backward.hpp"
#include "normkit/detail/strided/plan.hpp"

NORMKIT_BEGIN_DETAIL
// A weight of a run-time type is optional, which spares its pipeline a kernel.
template <class Inputs> using Unweighted =
    std::conditional_t<is_any<typename decltype(Inputs::dy)::Element>, Inputs,
                       BackwardInputs<decltype(Inputs::source.x), decltype(Inputs::dy), Absent>>;

// For a batch of groups. The `sums` of some of its channels are a row for each term.
template <class Real> struct ChannelSums {
  double of[std::size_t{Stats<Real>::capacity}][term::all];
  Real gains[std::size_t{Stats<Real>::capacity}];
  bool has_added;  // this batch's terms of the parameters' gradients

  // A gain could lose the terms of a channel that is far smaller than the others, so those come
  // from a pass without any.
  template <class Walker> NORMKIT_NOINLINE void sum(Walker& walker, Pass pass) {
    Real* const own = walker.stats.of[coefficient::gain];
    const Index groups = walker.groups.count;
    if (pass != Pass::measure && !has_added) {
      bool has_gains = false;
      for (Index k = 0; k < groups; ++k) has_gains |= (gains[k] = own[k]) != 1, own[k] = 1;
      walker.sum_by_channels(pass);
      has_added = true;
      if (!has_gains) return;
      std::memcpy(own, gains, static_cast<std::size_t>(groups) * sizeof(Real));
    }
    walker.sum_by_channels(pass);
  }

  void clear(Index groups) { std::memset(of, 0, static_cast<std::size_t>(groups) * sizeof *of); }

  // For iterations of a `loop` from `origin`. It may clear the sums.
  NORMKIT_NOINLINE void add_to_parameters(const PlannedCall<Real>& call, double* slab,
                                          const Offsets& origin, const Loop& loop,
                                          const Stretch& channels,
                                          const StripRows<Real>& sums) const {
    for (int k = 0; !has_added && k < call.operands.count; ++k) {
      const OperandInfo& gradient = call.operands.of[k];
      if (!gradient.summed) continue;
      const Index step = loop.stride[k];
      add_terms_to_totals(call.kernels.move_partial,
                          sums[gradient.is_named("dbias") ? term::values : term::products],
                          channels.count,
                          slab + gradient.totals + origin.of[k] + channels.first * step, step);
    }
  }

  NORMKIT_NOINLINE void round_into(Stats<Real>& stats, Index groups) const {
    for (Index k = 0; k < groups; ++k) {
      for (int which = 0; which < term::all; ++which)
        stats.sum(which)[k] = static_cast<Real>(of[k][which]);
    }
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/channel_sums.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Adds the sums of some channels to their groups' totals in order, times their `weights` if any.
template <class Real> void add_channels(ChannelSums<Real>& totals, const Stretch& channels,
                                        Index in_group, const StripRows<Real>& sums,
                                        const Real* weights) {
  using D = Vector<double>;
  constexpr Index most = 64;
  auto* group = totals.of + channels.first / in_group;
  Index end = in_group - channels.first % in_group;  // of that group
  for (Index first = 0; first < channels.count; first += most, end -= most) {
    const Index count = lesser(most, channels.count - first);
    alignas(D) double terms[term::all][most];
    for (Index k = 0; k < count; k += D::lanes) {
      D products = D::load(sums[term::products] + first + k),
        values = D::load(sums[term::values] + first + k);
      if (weights != nullptr) {
        D weight = D::load(weights + first + k);
        products = products * weight, values = values * weight;
      }
      products.store(terms[term::products] + k), values.store(terms[term::values] + k);
    }
    for (Index k = 0; k < count;) {
      double products = (*group)[term::products], values = (*group)[term::values];
      const Index last = lesser(end, count);
      do {
        products = pinned(products + terms[term::products][k]);
        values = pinned(values + terms[term::values][k]);
      } while (++k < last);
      (*group)[term::products] = products, (*group)[term::values] = values;
      if (k == end) ++group, end += in_group;
    }
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
