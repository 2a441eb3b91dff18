// The sums of a batch of groups, added in double from those of their channels.
#pragma once

#include "normkit/detail/stats/stats.hpp"

NORMKIT_BEGIN_DETAIL
template <Index MostGroups> struct GroupTotals {
  double of[std::size_t{MostGroups}][term::all];

  void clear(Index groups) { std::memset(of, 0, static_cast<std::size_t>(groups) * sizeof *of); }

  // Adds `count` of the batch's channels, from `first` on. `sum(k, which)` is a term of the k-th.
  template <class Sum>
  NORMKIT_INLINE void add(Index first, Index count, Index channels_in_group, const Sum& sum) {
    for (Index group = first / channels_in_group, k = 0; k < count; ++group) {
      double products = of[group][term::products], values = of[group][term::values];
      for (const Index end = lesser((group + 1) * channels_in_group - first, count); k < end; ++k) {
        products = pinned(products + sum(k, term::products));
        values = pinned(values + sum(k, term::values));
      }
      of[group][term::products] = products, of[group][term::values] = values;
    }
  }

  template <class Real> void round_into(Stats<Real>& stats, Index groups) const {
    for (Index k = 0; k < groups; ++k) {
      for (int which = 0; which < term::all; ++which)
        stats.sum(which)[k] = static_cast<Real>(of[k][which]);
    }
  }
};
NORMKIT_END_DETAIL
