// Sums and peaks across the lanes of vectors. The tree is always the same, lanes that are furthest
// apart first, so a result depends neither on the backend nor on the vectors beside it.
#ifndef NORMKIT_SIMD_REDUCE
#define NORMKIT_SIMD_REDUCE
#include "normkit/detail/simd/block.hpp"

NORMKIT_BEGIN_DETAIL
enum class Reduction { sum, peak };

// The vectors that a Reducer takes at once.
inline constexpr int reduced_together = 16;

// The pattern of a fold: a where the lane's Distance bit is clear and b where it is set, and if
// Crossed, the lane's partner in that vector.
template <int Distance, bool Crossed> struct Folded {
  static constexpr int lane(int place, int lanes) {
    return ((place & Distance) != 0 ? lanes : 0) + (Crossed ? place ^ Distance : place);
  }
};

// Where a Reducer keeps the lanes of each vector, so that its results come out in order.
template <int Lanes, int Kept> struct WaitingPlaces {
  std::uint8_t of[reduced_together] = {};

  constexpr WaitingPlaces() {
    for (int k = 0; k < reduced_together; ++k) {
      const int lane = k % Lanes;
      of[k] =
          static_cast<std::uint8_t>((k - lane) * Kept + lane % Kept * Lanes + lane / Kept * Kept);
    }
  }
};
template <int Lanes, int Kept> inline constexpr WaitingPlaces<Lanes, Kept> waiting_places{};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/simd/reduce.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// One level of the tree for both vectors, whose results then share one.
template <Reduction Kind, int Distance, class Real>
NORMKIT_HOT Vector<Real> fold(Vector<Real> a, Vector<Real> b) {
  Vector<Real> own = permuted<Folded<Distance, false>>(a, b);
  Vector<Real> partner = permuted<Folded<Distance, true>>(a, b);
  if constexpr (Kind == Reduction::sum) return own + partner;
  if constexpr (Kind == Reduction::peak) return own.larger_magnitude(partner);
}

// The result is in every lane, or else the first `Left` lanes are yet to be reduced.
template <Reduction Kind, class Real, int Distance = Vector<Real>::lanes / 2, int Left = 1>
NORMKIT_HOT Vector<Real> reduce(Vector<Real> a) {
  if constexpr (Distance >= Left)
    return reduce<Kind, Real, Distance / 2, Left>(fold<Kind, Distance>(a, a));
  return a;
}

// The sum of a's lanes is in the lower half of the result, and that of b's in the upper.
template <class Real> NORMKIT_HOT Vector<Real> sum_both(Vector<Real> a, Vector<Real> b) {
  constexpr int half = Vector<Real>::lanes / 2;
  return reduce<Reduction::sum, Real, half / 2>(fold<Reduction::sum, half>(a, b));
}

template <class Real> struct Sums { Lane<Real> products, values; };

// Reduces `products`, and with Both also `values`.
template <bool Both, class Real>
NORMKIT_HOT Sums<Real> sum_lanes_of(Vector<Real> products, Vector<Real> values) {
  constexpr int half = Vector<Real>::lanes / 2;
  if constexpr (Both && half > 0) {
    products = sum_both(products, values);
    values = permuted<Folded<half, true>>(products, products);
  } else {
    products = reduce<Reduction::sum>(products);
  }
  return {Lane<Real>::broadcast(products.first_lane()),
          Lane<Real>::broadcast(Both ? values.first_lane() : 0)};
}

// Reduces each of 16 vectors to one result, in a third of the operations. While they wait, they
// keep at most `Kept` lanes: fewer take less memory and more operations.
template <Reduction Kind, class Real, int Kept = most_lanes> class Reducer {
 public:
  using V = Vector<Real>;

  NORMKIT_HOT void set(Index k, V vector) {
    V folded = reduce<Kind, Real, V::lanes / 2, kept>(vector);
    const Index place = kept == V::lanes ? k * kept : waiting_places<V::lanes, kept>.of[k];
    std::memcpy(waiting_ + place, &folded.raw, kept * sizeof(Real));
  }
  NORMKIT_HOT void clear() {
    for (int k = 0; k < reduced_together * kept; k += V::lanes) V::broadcast(0).store(waiting_ + k);
  }
  // Those of the vectors from `first` on, which is a multiple of the lanes. Results that were
  // Reduced elsewhere have been put in the spent room.
  template <bool Reduced = false> NORMKIT_HOT V results(int first) const {
    if constexpr (Reduced) return V::load(waiting_ + first);
    if constexpr (!Reduced) return tree<1>(waiting_ + Index{first} * kept);
  }
  NORMKIT_HOT V first_waiting() const {
    static_assert(kept == V::lanes);
    return V::load(waiting_);
  }
  // Room for one number in the place of each result that has been taken.
  NORMKIT_HOT Real* spent() { return waiting_; }

 private:
  static constexpr int kept = lesser(V::lanes, Kept);

  template <int Distance> static NORMKIT_HOT V tree(const Real* from) {
    if constexpr (Distance == kept) {
      return {Math<Real>::pin(V::load(from).raw)};  // or it is loaded twice
    } else {
      return fold<Kind, Distance>(tree<2 * Distance>(from),
                                  tree<2 * Distance>(from + Index{Distance} * V::lanes));
    }
  }

  alignas(V) Real waiting_[std::size_t{reduced_together} * kept];
};
#include "normkit/detail/simd/end_kernels.inc"
#endif
