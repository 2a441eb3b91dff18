// Arithmetic for the backends that are chosen at run time, on the compiler's own vectors: xsimd
// cannot be raised above the flags of its translation unit. Included inside a backend's namespace.

#define NORMKIT_VEX 1
#include "normkit/detail/simd/x86_exact.inc"

template <class Real> struct Math {
  // NOLINTBEGIN(modernize-use-using): g++ drops the attribute from a dependent alias
  typedef Real Vector __attribute__((vector_size(register_bytes)));
  typedef BitsOf<Real> Bits __attribute__((vector_size(register_bytes)));
  typedef std::make_unsigned_t<BitsOf<Real>> Unsigned __attribute__((vector_size(register_bytes)));
  // NOLINTEND(modernize-use-using)
  static constexpr int lanes = register_bytes / sizeof(Real);

  static NORMKIT_INLINE Vector pin(Vector a) {
    NORMKIT_PIN(a);
    return a;
  }
  static NORMKIT_INLINE Vector broadcast(Real value) { return splat(value); }
  static NORMKIT_INLINE Vector fma(Vector a, Vector b, Vector c) { return fused(a, b, c); }
  static NORMKIT_INLINE Vector divide(Vector a, Vector b) { return exact_quotient<Real>(a, b); }
  static NORMKIT_INLINE Vector root(Vector a) { return exact_root<Real>(a); }
  static NORMKIT_INLINE Vector min(Vector a, Vector b) { return a < b ? a : b; }
  static NORMKIT_INLINE Vector max(Vector a, Vector b) { return a > b ? a : b; }

  static NORMKIT_INLINE Bits magnitude(Vector a) {
    return reinterpret_cast<Bits>(a) & magnitude_mask<Real>;
  }
  static NORMKIT_INLINE Vector larger_magnitude(Vector a, Vector b) {
    const Bits left = magnitude(a);
    const Bits right = magnitude(b);
    return reinterpret_cast<Vector>(left > right ? left : right);
  }
  static NORMKIT_INLINE unsigned beyond(Vector a, Vector b) {
    return Memory<Real>::greater_bits(reinterpret_cast<Integers>(magnitude(a)),
                                      reinterpret_cast<Integers>(magnitude(b)));
  }
  static NORMKIT_INLINE Vector low_bits_as_exponent(Vector a) {
    return reinterpret_cast<Vector>(reinterpret_cast<Unsigned>(a) << mantissa_bits<Real>);
  }
};
