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

// The passes over a group, in order. Only a backward sums gradients.
enum class Pass : std::uint8_t { measure, sum_gradients, write };

// Writing through a buffer has further phases.
constexpr Pass later(Pass pass, int phases) {
  return static_cast<Pass>(static_cast<int>(pass) + phases);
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

// Aligned, so that it moves as one word.
struct alignas(8) Traffic {
  bool prefetches_strips, prefetches;
  bool leaves_second_level;
  bool is_near;         // rows are requested into L1
  bool streams;         // some output goes past the cache
  bool streams_sum;     // and rows may send a fused sum after it
  bool fetches_output;  // a forward's cannot stream, and its lines come from memory
  bool has_threads;

  NORMKIT_INLINE bool is_far() const { return prefetches_strips && !is_near; }
};

// What hands a backward with totals its runs of rows. A forward asks only whether it has one.
struct RowFeed {
  void (*move_sums)(const RowFeed*);  // from the partial sums to the totals
  Index to_later_run;  // elements to what a token's heads request, or 0 for other rows
};

// Some groups of a call, and what is the same for all.
template <class Real> struct Job {
  GroupRange groups;
  double epsilon;
  Index width;
  Real inverse_count = 0;
  Real centring = 0;  // a pivot is good while mean(d)^2 * centring <= mean(d^2)
  // A norm that is clamped has a least value. Groups near or below it take the second attempt.
  double least_norm = 0;
  Real least_square = Range<Real>::tiny, largest_rstd = Range<Real>::rstd_of_tiny;
  Real* mean = nullptr;  // written by the forward, read by the backward, or null
  Real* rstd = nullptr;
  const RowFeed* feed = nullptr;
  bool backward = false;
  Traffic traffic{};

  // The margins cover the roundings of the first attempt.
  NORMKIT_HOT void clamp_at(double norm) {
    least_norm = norm;
    if (norm * 2 * as_double(largest_rstd) <= 1) return;
    const double bound = lesser(norm * 1.001, 2 / as_double(Range<Real>::rstd_of_huge));
    least_square = greater(least_square, static_cast<Real>(bound * bound));
    largest_rstd = lesser(largest_rstd, static_cast<Real>(1 / bound));
  }
  // The same for at most `most` of the groups, from the k-th on.
  NORMKIT_HOT Job part(Index k, Index most) const {
    Job some = *this;
    some.groups = {groups[k], groups.stride, lesser(most, groups.count - k)};
    return some;
  }
};

// The coefficients of one ordinary row.
template <class Real> struct alignas(8 * sizeof(Real)) RowStats { Real of[coefficient::ordinary]; };

// Rows of numbers with one for each lane of a strip: first its coefficients, and then two more.
template <class Real> struct StripRows {
  static constexpr int spare = coefficient::all, count = spare + term::all;

  Real* first;
  Index pitch;
  bool are_split;  // the coefficients are in the order of split blocks

  NORMKIT_HOT Real* operator[](Index which) const { return first + which * pitch; }
};

// Those of any groups, one in each lane.
template <class Real> struct alignas(tuning::cache_line) Stats {
  static constexpr int capacity = tuning::strip_bytes / sizeof(Real);

  Real of[coefficient::all][std::size_t{capacity}];
  Real error[term::all][std::size_t{capacity}];  // what Kahan's method has yet to add to the sums
  bool are_plain;                                // every scale and gain is 1, and every pivot 0
  StripRows<Real> strip;  // across groups these arrays, and across channels their spread copy

  NORMKIT_HOT Real* sum(int which) { return of[coefficient::minus_projection + which]; }
  void clear_sums() { clear(of[coefficient::minus_projection], sizeof error), clear(error); }
};

// A bit for each group of a batch.
struct Marks {
  std::uint32_t words[4];
  static_assert(Stats<float>::capacity <= 8 * sizeof words);

  NORMKIT_HOT bool operator[](Index k) const { return (words[k >> 5] >> (k & 31) & 1U) != 0; }
  NORMKIT_HOT void add(Index k, unsigned bits) { words[k / 32] |= bits << (k % 32); }
  NORMKIT_HOT void remove(Index k, unsigned bits) { words[k / 32] &= ~(bits << (k % 32)); }
  NORMKIT_HOT unsigned from(Index k) const { return words[k / 32] >> (k % 32); }
  NORMKIT_HOT bool any() const { return (words[0] | words[1] | words[2] | words[3]) != 0; }
};

// Why the sums of groups cannot be trusted.
struct Doubts {
  Marks off_centre, out_of_range;
};
NORMKIT_END_DETAIL
