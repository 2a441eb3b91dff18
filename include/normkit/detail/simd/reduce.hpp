// Sums and peaks across the lanes of vectors. The tree is always the same, lanes that are furthest
// apart first, so a result depends neither on the backend nor on the vectors beside it.
#ifndef NORMKIT_SIMD_REDUCE
#define NORMKIT_SIMD_REDUCE
#include "normkit/detail/simd/block.hpp"

NORMKIT_BEGIN_DETAIL
enum class Reduction { sum, peak };

// The vectors that a Reducer takes at once.
inline constexpr int reduced_together = 16;

// The lane of a, or from `lanes` on of b, that a fold puts in `lane`: that of a where the lane's
// `distance` bit is clear and of b where it is set, and if `crossed`, its partner in that vector.
constexpr int folded_lane(int lane, int lanes, int distance, bool crossed) {
  return ((lane & distance) != 0 ? lanes : 0) + (crossed ? lane ^ distance : lane);
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/simd/reduce.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <int Distance, bool Crossed, class Real, int... Place>
NORMKIT_HOT Vector<Real> shuffled(Vector<Real> a, Vector<Real> b,
                                  std::integer_sequence<int, Place...>) {
  constexpr int lanes = Vector<Real>::lanes;
#if NORMKIT_GNU && (NORMKIT_TARGET > 128 || NORMKIT_XSIMD)
#if NORMKIT_TARGET > 128
  const auto left = a.raw, right = b.raw;
#else
  const auto left = a.raw.data, right = b.raw.data;
#endif
#ifdef __clang__
  return {__builtin_shufflevector(left, right, folded_lane(Place, lanes, Distance, Crossed)...)};
#else
  using Order = decltype(left < right);
  constexpr Order order{folded_lane(Place, lanes, Distance, Crossed)...};
  return {__builtin_shuffle(left, right, order)};
#endif
#else
  Real both[2 * sizeof...(Place)];
  a.store(both);
  b.store(both + lanes);
  const Real picked[] = {both[folded_lane(Place, lanes, Distance, Crossed)]...};
  return Vector<Real>::load(picked);
#endif
}

// One level of the tree for both vectors, whose results then share one.
template <Reduction Kind, int Distance, class Real>
NORMKIT_HOT Vector<Real> fold(Vector<Real> a, Vector<Real> b) {
  using Lanes = std::make_integer_sequence<int, Vector<Real>::lanes>;
  Vector<Real> own = shuffled<Distance, false>(a, b, Lanes{});
  Vector<Real> partner = shuffled<Distance, true>(a, b, Lanes{});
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

template <class Real> struct Sums { Lane<Real> products, values; };

// Reduces `products`, and with Both also `values`.
template <bool Both, class Real>
NORMKIT_HOT Sums<Real> sum_lanes_of(Vector<Real> products, Vector<Real> values) {
  constexpr int half = Vector<Real>::lanes / 2;
  if constexpr (Both && half > 0) {
    products = reduce<Reduction::sum, Real, half / 2>(fold<Reduction::sum, half>(products, values));
    values = shuffled<half, true>(products, products, std::make_integer_sequence<int, 2 * half>{});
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
    const Index lane = k & (V::lanes - 1);
    std::memcpy(waiting_ + (k - lane) * kept + lane % kept * V::lanes + lane / kept * kept,
                &folded.raw, kept * sizeof(Real));
  }
  NORMKIT_HOT void clear() {
    NORMKIT_UNROLL
    for (int k = 0; k < reduced_together * kept; k += V::lanes) V::broadcast(0).store(waiting_ + k);
  }
  // Those of the vectors from `first` on, which is a multiple of the lanes.
  NORMKIT_HOT V results(int first) const { return tree<1>(waiting_ + Index{first} * kept); }

 private:
  static constexpr int kept = lesser(V::lanes, Kept);

  template <int Distance> static NORMKIT_HOT V tree(const Real* from) {
    if constexpr (Distance == kept) {
      return V::load(from);
    } else {
      return fold<Kind, Distance>(tree<2 * Distance>(from),
                                  tree<2 * Distance>(from + Index{Distance} * V::lanes));
    }
  }

  alignas(V) Real waiting_[std::size_t{reduced_together} * kept];
};
#include "normkit/detail/simd/end_kernels.inc"
#endif
