// What a group carries from its sums to its writing. docs/maths.md derives it.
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
inline constexpr int ordinary = scale;
}  // namespace coefficient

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

struct Traffic {
  bool prefetches;
  bool streams;  // some output goes past the cache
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
  Traffic traffic;
};

// The coefficients of one ordinary row.
template <class Real> struct alignas(8 * sizeof(Real)) RowStats { Real of[coefficient::ordinary]; };

// Measures one row of a source, from the pivot in its coefficients. Returns false where it needs
// the second attempt.
template <class Real> using AroundPivot = bool (*)(const void* source, const Job<Real>&,
                                                   const GroupRange&, Index row, RowStats<Real>&);

// Those of any groups, one in each lane.
template <class Real> struct alignas(tuning::cache_line) Stats {
  static constexpr int capacity = tuning::strip_bytes / sizeof(Real);

  Real of[coefficient::all][std::size_t{capacity}];
  Real error[term::all][std::size_t{capacity}];  // what Kahan's method has yet to add to the sums

  NORMKIT_INLINE Real* sum(int which) { return of[coefficient::minus_projection + which]; }
  void clear_sums() {
    std::memset(of + coefficient::minus_projection, 0, sizeof error);
    std::memset(error, 0, sizeof error);
  }
};

// A bit for each group of a batch.
struct Marks {
  std::uint32_t words[Stats<float>::capacity / 32];

  NORMKIT_INLINE unsigned from(Index k) const { return words[k >> 5] >> (k & 31); }
  NORMKIT_INLINE bool operator[](Index k) const { return (from(k) & 1U) != 0; }
  NORMKIT_INLINE void add(Index k, unsigned bits) { words[k / 32] |= bits << (k % 32); }
  NORMKIT_INLINE bool any() const {
    std::uint32_t all = 0;
    for (const std::uint32_t word : words) all |= word;
    return all != 0;
  }
};

// Why the sums of groups cannot be trusted.
struct Doubts {
  Marks off_centre, out_of_range;
};

// Makes one pass over a batch of groups, with their current coefficients, and sets their sums.
struct Summation {
  void (*run)(void* context);
  void* context;
};
NORMKIT_END_DETAIL
