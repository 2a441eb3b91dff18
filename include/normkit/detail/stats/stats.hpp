// What a batch of groups carries from its sums to its writing. docs/maths.md derives it.
#pragma once

#include "normkit/detail/simd/targets.hpp"
#include "normkit/detail/vocabulary/layout.hpp"

NORMKIT_BEGIN_DETAIL
// With d = x * scale - pivot and g = dy * gain * weight,
//   n = d * slope + shift
//   dx = (g - gradient_mean - n * projection) * factor.
// An ordinary group has scale and gain 1, so that its factor is its slope, and needs none of them.
namespace coefficient {
enum : int { slope, shift, minus_pivot, minus_projection, gradient_mean, scale, gain, factor, all };
}

// Every pass has two sums: of d * d and d when measuring, and of g * n and g in a backward. They
// lie in the places of the coefficients that the second kind becomes.
namespace term {
enum : int { products, values, all };
}

// Mean squares between tiny and huge have lost nothing to underflow or overflow. One step of the
// scale brings any finite group into that range, without pushing it out at the other end.
template <class Real> struct Range {
  static constexpr bool is_float = sizeof(Real) == 4;
  static constexpr Real tiny = static_cast<Real>(is_float ? 0x1p-80 : 0x1p-800);
  static constexpr Real huge = static_cast<Real>(is_float ? 0x1p100 : 0x1p1000);
  static constexpr Real rstd_of_huge = static_cast<Real>(is_float ? 0x1p-50 : 0x1p-500);
  static constexpr Real rstd_of_tiny = static_cast<Real>(is_float ? 0x1p40 : 0x1p400);
  static constexpr Real up = static_cast<Real>(is_float ? 0x1p84 : 0x1p600);
  static constexpr Real down = static_cast<Real>(is_float ? 0x1p-84 : 0x1p-600);
  static constexpr Real largest_to_scale_up = rstd_of_tiny;
  // Beyond this rstd, products that underflowed could matter in dx.
  static constexpr Real steep = 0x1p10;
  static constexpr Real gain_up = static_cast<Real>(is_float ? 0x1p24 : 0x1p53);
  static constexpr Real gain_down = 0x1p-40;
};

// What is the same for all groups of a call.
template <class Real> struct Job {
  double epsilon;
  Index width;
  Real inverse_count;
  Real centring;  // a pivot is good while mean(d)^2 * centring <= mean(d^2)
  Real* mean;     // written by the forward, read by the backward, or null
  Real* rstd;
  bool backward;
  bool beyond_cache;
  // Takes over a batch of rows, from `row` of the pipeline on, that has a group which is not
  // ordinary.
  void (*second_attempt)(const void* pipeline, const Job&, Index row, const GroupRange&);
};

template <class Real, int Capacity, int Coefficients> struct alignas(tuning::cache_line) StatsOf {
  static constexpr int capacity = Capacity;
  static constexpr bool ordinary = Coefficients < coefficient::all;
  using Lanes = Real[std::size_t{Capacity}];

  Lanes of[std::size_t{Coefficients}];

  NORMKIT_INLINE Real* sum(int which) { return of[coefficient::minus_projection + which]; }
  NORMKIT_INLINE const Real* sum(int which) const {
    return of[coefficient::minus_projection + which];
  }
};

// The statistics of a batch of ordinary rows.
template <class Real> using RowStats = StatsOf<Real, tuning::batch_rows, coefficient::scale>;

// The statistics of any groups, one in each lane.
template <class Real> struct Stats
    : StatsOf<Real, tuning::strip_bytes / sizeof(Real), coefficient::all> {
  typename Stats::Lanes error[term::all];  // what Kahan's method has yet to add to the sums

  void clear_sums() {
    std::memset(this->of + coefficient::minus_projection, 0, sizeof error);
    std::memset(error, 0, sizeof error);
  }
};

// A bit for each group of a batch.
template <class S> struct Marks {
  std::uint32_t words[std::size_t{(S::capacity + 31) / 32}];

  NORMKIT_INLINE bool operator[](Index k) const { return ((words[k / 32] >> (k % 32)) & 1U) != 0; }
  NORMKIT_INLINE void add(Index k, unsigned bits) { words[k / 32] |= bits << (k % 32); }
  NORMKIT_INLINE bool any() const {
    std::uint32_t all = 0;
    for (const std::uint32_t word : words) all |= word;
    return all != 0;
  }
};

// Why the sums of groups cannot be trusted.
template <class S> struct Doubts {
  Marks<S> off_centre;
  Marks<S> out_of_range;

  NORMKIT_INLINE bool any() const { return off_centre.any() || out_of_range.any(); }
};

// Makes one pass over a batch of groups, with their current coefficients, and sets their sums.
struct Summation {
  void (*run)(void* context);
  void* context;
};
NORMKIT_END_DETAIL
