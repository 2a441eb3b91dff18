// n * weight + bias, under the models' conventions.
#ifndef NORMKIT_OPS_AFFINE
#define NORMKIT_OPS_AFFINE
#include "normkit/detail/ops/operand.hpp"

NORMKIT_BEGIN_DETAIL
// What is added to each weight: 1, or else -0, which changes nothing.
struct WeightOffset {
  int is_one;    // not a bool, so as to leave no padding: see Alpha
  float narrow;  // so that no kernel spends code on choosing it

  template <class Real> NORMKIT_HOT Real as() const {
    if constexpr (sizeof(Real) == 4) return narrow;
    return with_bits<Real>(is_one != 0 ? with_bits<BitsOf<Real>>(Real{1}) : ~magnitude_mask<Real>);
  }
};
NORMKIT_INLINE WeightOffset offset_if(bool one_plus) {
  return {one_plus ? 1 : 0, with_bits<float>(one_plus ? 0x3f800000U : 0x80000000U)};
}

template <class Values> struct Weight {
  Values values;
  WeightOffset offset;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor, Pass first) {
    visitor(values, has_shape<Values, Shape::scalar> ? "gain" : "weight", first);
  }
};

template <class T, class WeightValues, class Bias> struct Affine {
  Weight<WeightValues> weight;
  Bias bias;
  Storage rounding;  // of n, before the weight: that of T, or none

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    weight.visit(visitor, Pass::write);
    visitor(bias, "bias", Pass::write);
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/affine.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Values, class A>
NORMKIT_HOT typename A::B weight_at(const Weight<Values>& weight, A at) {
  using B = typename A::B;
  if constexpr (!is_none<Values>) {
    if (weight.values.is_present()) {
      B value = at.load(weight.values);
      // Adding -0 costs less than a branch, unless conversions fill the ALUs.
      if constexpr (is_half<std::remove_const_t<typename Values::Element>>) {
        value = value.in_registers();
        if (weight.offset.is_one != 0) value = value + B::broadcast(1);
        return value;
      }
      return value + B::broadcast(weight.offset.template as<typename A::Real>());
    }
  }
  return B::broadcast(1);
}

// The last place of 65535 n is that of n in bfloat16, so that product does the rounding, ties to
// even. (65537 n can reach the next power of two, and then misrounds.) It overflows only far above
// any n. A subnormal n keeps its 8 leading bits, and -0 becomes 0.
template <class T, class B> NORMKIT_HOT B rounded_n(const B& n) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    return fma(n, B::broadcast(65536), n * B::broadcast(-65535));
  } else {
    return n.template rounded<T>();
  }
}

// A bias of -0 changes nothing.
template <class Bias, class A> NORMKIT_HOT typename A::B bias_at(const Bias& bias, A at) {
  if constexpr (!is_none<Bias>) {
    if (bias.is_present()) return at.load(bias);
  }
  return A::B::broadcast(static_cast<typename A::Real>(with_bits<float>(0x80000000U)));
}

// A weight and bias that are loaded once for many blocks.
template <class Real> struct Parameters {
  Block<Real> weight, bias;

  template <class P, class A> NORMKIT_HOT void load(const P& p, A at) {
    if constexpr (P::backward) {
      weight = weight_at(p.weight, at);
    } else {
      weight = weight_at(p.affine.weight, at), bias = bias_at(p.affine.bias, at);
    }
  }
};

// The place of one such block.
template <class A> struct WithParameters : A { const Parameters<typename A::Real>& loaded; };
template <class Values, class A>
NORMKIT_HOT typename A::B weight_at(const Weight<Values>&, WithParameters<A> at) {
  return at.loaded.weight;
}
template <class Bias, class A>
NORMKIT_HOT typename A::B bias_at(const Bias&, WithParameters<A> at) {
  return at.loaded.bias;
}

// A kernel in float that `StandsIn` for one of 16 bits does that one's rounding.
template <Mode M, bool StandsIn, class T, class Values, class Bias, class B>
NORMKIT_HOT B apply(const Affine<T, Values, Bias>& affine, B n, const B& weight, const B& bias) {
  if constexpr (is_half<T>) {
    const bool rounds = affine.rounding != Storage::wide;
    if (M == Mode::any ? NORMKIT_UNLIKELY(rounds) : rounds) n = rounded_n<T>(n);
  } else if constexpr (std::is_same_v<T, float> && StandsIn) {
    if (NORMKIT_UNLIKELY(affine.rounding != Storage::wide))
      n = affine.rounding == Storage::float16 ? rounded_n<float16>(n) : rounded_n<bfloat16>(n);
  }
  if constexpr (is_none<Bias>) return is_none<Values> ? n : n * weight;
  if constexpr (!is_none<Bias>) return is_none<Values> ? n + bias : fma(n, weight, bias);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
