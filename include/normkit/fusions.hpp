// Sources, which stand in x's place in a forward call, and sinks, which stand in y's.
#pragma once

#include "normkit/detail/vocabulary/arguments.hpp"

namespace normkit {

/// 32 values with one scale, in the layout of ggml's block_q8_0: y[i] is near scale * values[i].
struct BlockQ8_0 {
  float16 scale;
  std::int8_t values[32];
};
static_assert(sizeof(BlockQ8_0) == 34);

/// 256 values in the layout of ggml's block_q8_K, with the sum of each 16 of them.
struct BlockQ8_K {
  float scale;
  std::int8_t values[256];
  std::int16_t sums[16];
};
static_assert(sizeof(BlockQ8_K) == 292);

namespace detail {

// The sum is fma(alpha, residual, gate * (x + bias)), in whichever order these are called.
template <class X, class Residual, class Sum, class Bias = Absent, class Gate = Absent,
          class Rounds = std::true_type>
struct AddSource : Fusion {
  X x;
  Residual residual;
  Sum sum;
  Bias addend;
  Gate multiplier;
  double factor;

  /// DeepNorm: the residual is multiplied by a.
  [[nodiscard]] NORMKIT_NO_SYMBOL AddSource alpha(double a) const&& {
    return {blank, x, residual, sum, addend, multiplier, a};
  }
  /// Adds c to x. It has x's shape or a parameter's.
  template <class C, class = Build> [[nodiscard]] NORMKIT_NO_SYMBOL auto bias(C&& c) const&& {
    static_assert(std::is_same_v<Bias, Absent>, "normkit: nk::add was given two biases.");
    return AddSource<X, Residual, Sum, Kept<C>, Gate, Rounds>{
        blank, x, residual, sum, detail::hold(c), multiplier, factor};
  }
  /// Multiplies x, with its bias, by g. It has x's shape or a parameter's.
  template <class G, class = Build> [[nodiscard]] NORMKIT_NO_SYMBOL auto gate(G&& g) const&& {
    static_assert(std::is_same_v<Gate, Absent>, "normkit: nk::add was given two gates.");
    return AddSource<X, Residual, Sum, Bias, Kept<G>, Rounds>{
        blank, x, residual, sum, addend, detail::hold(g), factor};
  }
  /// The norm reads the sum in fp32, whatever type `sum` stores.
  [[nodiscard]] NORMKIT_NO_SYMBOL AddSource<X, Residual, Sum, Bias, Gate, std::false_type>
  unrounded() const&& {
    return {blank, x, residual, sum, addend, multiplier, factor};
  }

  // The same on a variable.
  [[nodiscard]] NORMKIT_NO_SYMBOL AddSource alpha(double a) const& {
    return detail::still_alive(*this).alpha(a);
  }
  template <class C, class = Build> [[nodiscard]] NORMKIT_NO_SYMBOL auto bias(C&& c) const& {
    return detail::still_alive(*this).bias(std::forward<C>(c));
  }
  template <class G, class = Build> [[nodiscard]] NORMKIT_NO_SYMBOL auto gate(G&& g) const& {
    return detail::still_alive(*this).gate(std::forward<G>(g));
  }
  [[nodiscard]] NORMKIT_NO_SYMBOL AddSource<X, Residual, Sum, Bias, Gate, std::false_type>
  unrounded() const& {
    return detail::still_alive(*this).unrounded();
  }
};

template <class X, class Z> struct GateSource : Fusion {
  X x;
  Z z;
};

template <class Values, class Scales> struct Int8Sink : Fusion {
  Values values;
  Scales scales;
};

template <class Blocks> struct Q8Sink : Fusion { Blocks blocks; };

}  // namespace detail

inline namespace NORMKIT_BUILD {

/// Normalizes residual + x, formed in fp32 and rounded to the type of `sum`, where it is stored.
/// With `none` for `sum` it stays in fp32 and is not stored. y has the bits of a plain call on it.
/// The residual has x's shape or a parameter's.
template <class X, class Residual, class Sum>
NORMKIT_INLINE auto add(X&& x, Residual&& residual, Sum&& sum) {
  static_assert(detail::is_always_present<Residual>, "normkit: nk::add needs a residual tensor.");
  static_assert(
      detail::is_always_present<Sum> || std::is_void_v<detail::ElementOf<Sum>>,
      "normkit: the sum of nk::add decides the rounding, so it cannot be a std::optional.");
  using detail::blank, detail::Kept;
  detail::AddSource<Kept<X>, Kept<Residual>, Kept<Sum>> source{
      blank, detail::hold(x), detail::hold(residual), detail::hold(sum), blank, blank, blank};
  source.factor = 1;
  return source;
}

/// Normalizes x * silu(z), formed in fp32: the gate of Mamba-2.
template <class X, class Z>
NORMKIT_INLINE detail::GateSource<detail::Kept<X>, detail::Kept<Z>> silu_gate(X&& x, Z&& z) {
  static_assert(detail::is_always_present<Z>, "normkit: nk::silu_gate needs a tensor z.");
  return {detail::blank, detail::hold(x), detail::hold(z)};
}

/// Writes y as std::int8_t `values` of x's shape, with one float in `scales` for each row:
/// scale = max |y| / 127 and value = round(y / scale). A row of zeros gets the scale 0 and a NaN
/// row the scale NaN; both get values of 0. The norm must be over the last axis.
template <class Values, class Scales>
NORMKIT_INLINE detail::Int8Sink<detail::Kept<Values>, detail::Kept<Scales>> quantize_int8(
    Values&& values, Scales&& scales) {
  static_assert(std::is_same_v<detail::Held<Values>, View<std::int8_t>>,
                "normkit: the values of quantize_int8 must be writable std::int8_t.");
  return {detail::blank, detail::hold(values), detail::hold(scales)};
}

/// The same with one scale for every 32 values. `blocks` is dense, with x.size() / 32 elements, and
/// gets the bytes that ggml's reference quantizer makes of the fp32 y. 32 must divide the width.
template <class Blocks>
NORMKIT_INLINE detail::Q8Sink<detail::Kept<Blocks>> quantize_q8_0(Blocks&& blocks) {
  static_assert(std::is_same_v<detail::Held<Blocks>, View<BlockQ8_0>>,
                "normkit: the blocks of quantize_q8_0 must be writable nk::BlockQ8_0.");
  return {detail::blank, detail::hold(blocks)};
}

/// The same for ggml's K-quant products, with x.size() / 256 blocks. 256 must divide the width.
template <class Blocks>
NORMKIT_INLINE detail::Q8Sink<detail::Kept<Blocks>> quantize_q8_k(Blocks&& blocks) {
  static_assert(std::is_same_v<detail::Held<Blocks>, View<BlockQ8_K>>,
                "normkit: the blocks of quantize_q8_k must be writable nk::BlockQ8_K.");
  return {detail::blank, detail::hold(blocks)};
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit
