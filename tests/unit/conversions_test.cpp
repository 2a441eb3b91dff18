// Every 16-bit value and every rounding boundary, in the scalar types and in the vector kernels.
#include <cmath>
#include <normkit/normkit.hpp>

#include "support/harness.hpp"

namespace test {
namespace {

using nk::detail::with_bits;

template <class Half> class Conversions : public testing::Test {
 protected:
  static constexpr int mantissa = std::is_same_v<Half, nk::float16> ? 10 : 7;
  static constexpr int top_exponent = (1 << (15 - mantissa)) - 1;
  static constexpr int infinity = top_exponent << mantissa;

  // By the definition. Infinity counts as the next power of two, as it does for rounding.
  static double magnitude_of(int bits) {
    const int exponent = bits >> mantissa;
    const int fraction = bits % (1 << mantissa) + (exponent > 0 ? 1 << mantissa : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - top_exponent / 2 - mantissa);
  }

  // Rows of ones normalize to exactly 1, so y is the weight: loaded as From and stored as To.
  template <class To, class From>
  static std::vector<To> through_kernels(const std::vector<From>& values) {
    const std::vector<float> ones(values.size(), 1);
    std::vector<To> result(values.size());
    constexpr std::size_t width = 4096 + 7;
    for (std::size_t i = 0; i < values.size(); i += width) {
      const std::size_t count = std::min(width, values.size() - i);
      nk::RMSNorm<float>{0}(nk::view(ones.data(), {count}), nk::view(values.data() + i, {count}),
                            nk::view(result.data() + i, {count}));
    }
    return result;
  }
};

using Halves = testing::Types<nk::float16, nk::bfloat16>;
TYPED_TEST_SUITE(Conversions, Halves, );

TYPED_TEST(Conversions, WidenEveryValue) {
  std::vector<TypeParam> all(65536);
  for (int bits = 0; bits < 65536; ++bits)
    all[bits] = with_bits<TypeParam>(static_cast<std::uint16_t>(bits));
  const std::vector<float> vectorized = this->template through_kernels<float>(all);
  for (int bits = 0; bits < 65536; ++bits) {
    const int magnitude = bits & 0x7fff;
    const float scalar = all[bits];
    if (magnitude > this->infinity) {
      ASSERT_TRUE(std::isnan(scalar) && std::isnan(vectorized[bits])) << bits;
      continue;
    }
    const float size =
        magnitude == this->infinity ? INFINITY : static_cast<float>(this->magnitude_of(magnitude));
    const auto wanted = with_bits<std::uint32_t>(bits == magnitude ? size : -size);
    ASSERT_EQ(with_bits<std::uint32_t>(scalar), wanted) << bits;
    ASSERT_EQ(with_bits<std::uint32_t>(vectorized[bits]), wanted) << bits;
  }
}

TYPED_TEST(Conversions, RoundAtEveryBoundary) {
  std::vector<float> values;
  std::vector<int> wanted;
  const auto add = [&](float value, int bits) {
    values.insert(values.end(), {value, -value});
    wanted.insert(wanted.end(), {bits, bits | 0x8000});
  };
  for (int bits = 0; bits < this->infinity; ++bits) {
    const auto tie =
        static_cast<float>((this->magnitude_of(bits) + this->magnitude_of(bits + 1)) / 2);
    add(static_cast<float>(this->magnitude_of(bits)), bits);
    add(std::nextafter(tie, 0.0F), bits);
    add(tie, bits + bits % 2);
    add(std::nextafter(tie, INFINITY), bits + 1);
  }
  add(std::numeric_limits<float>::max(), this->infinity);
  add(INFINITY, this->infinity);
  const std::vector<TypeParam> vectorized = this->template through_kernels<TypeParam>(values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(TypeParam(values[i]).bits, wanted[i]) << values[i];
    ASSERT_EQ(vectorized[i].bits, wanted[i]) << values[i];
  }
}

// A call whose tensors all have one type converts in a way of its own. With n = 1 or -1, a bias of
// about half a step puts y below, on and above each tie.
TYPED_TEST(Conversions, RoundWhereAllTensorsAreAlike) {
  std::vector<TypeParam> x(65536), weight(x.size()), bias(x.size()), y(x.size());
  for (const double steps : {0.0, 0.498, 0.5, 0.504}) {
    for (int bits = 0; bits < 65536; ++bits) {
      const int magnitude = bits & 0x7fff;
      const double step = this->magnitude_of(magnitude + 1) - this->magnitude_of(magnitude);
      x[bits] = TypeParam(bits % 4 < 2 ? 1.0F : -1.0F);
      weight[bits] = with_bits<TypeParam>(static_cast<std::uint16_t>(bits));
      bias[bits] = TypeParam(static_cast<float>(steps * step));
    }
    nk::LayerNorm<TypeParam>{0}(x, weight, bias, y);
    for (int bits = 0; bits < 65536; ++bits) {
      const TypeParam wanted(x[bits] * weight[bits] + bias[bits]);
      ASSERT_TRUE(std::isnan(wanted) ? std::isnan(y[bits]) : y[bits].bits == wanted.bits) << bits;
    }
  }
}

TYPED_TEST(Conversions, KeepEveryKindOfNan) {
  std::vector<float> values;
  for (const std::uint32_t bits :
       {0x7fffffffU, 0xffffffffU, 0x7f800001U, 0x7fc00000U, 0xff808000U}) {
    values.insert(values.end(), 17, with_bits<float>(bits));
  }
  for (const float value : values) ASSERT_TRUE(std::isnan(static_cast<float>(TypeParam(value))));
  for (const float stored : this->template through_kernels<TypeParam>(values))
    ASSERT_TRUE(std::isnan(stored));
}

TEST(Conversions16, StoresDoNotTruncate) { EXPECT_EQ(nk::bfloat16(1 + 3.0F / 512), 1.0078125F); }

}  // namespace
}  // namespace test
