// Whole blocks of real models as single calls, against what their own code gave.
#include <normkit/normkit.hpp>

#include "support/capture.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

template <class T> struct Capture {
  std::map<std::string, Tensor> tensors;
  Tensor y = tensors.at("y").like(tensors.at("y").dtype);

  nk::View<T> operator[](const char* name) const { return tensors.at(name).template view<T>(); }
};

template <class T> Capture<T> block(const std::string& name) {
  return {read_capture("blocks/" + name)};
}

// A value may fall on the other side of a rounding tie, and is then a step or two away.
void expect_nearly_all_equal(const Tensor& got, const Tensor& wanted) {
  const Values a = got.values(), b = wanted.values();
  std::size_t equal = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    ASSERT_LE(std::abs(a[i] - b[i]), 0x1p-6L * (1 + std::abs(b[i])));
    equal += a[i] == b[i] ? 1 : 0;
  }
  EXPECT_GE(equal * 1000, a.size() * 998);
}

TEST(Blocks, Qwen3NormalizesAndRotatesQ) {
  const auto c = block<float>("qwen3_rotation");
  nk::RMSNorm<float>{1e-6}.round_before_weight()(c["q"], c["weight"], c["q"],
                                                 nk::then(nk::rope(c["cos"], c["sin"])));
  EXPECT_TRUE(is_near(c.tensors.at("q"), c.tensors.at("y").values(), 4e-6));
}

TEST(Blocks, Gemma2AddsANormToItsStream) {
  const auto c = block<nk::bfloat16>("gemma2_sandwich");
  nk::RMSNorm<nk::bfloat16>{1e-6}.one_plus_weight()(c["x"], c["weight"], c["stream"],
                                                    nk::then(nk::plus(c["stream"])));
  expect_nearly_all_equal(c.tensors.at("stream"), c.tensors.at("y"));
}

TEST(Blocks, Qwen3NextGatesAfterItsNorm) {
  const auto c = block<nk::bfloat16>("qwen3_next_gate");
  nk::RMSNorm<nk::bfloat16>{1e-6}.round_before_weight()(
      c["x"], c["weight"], c.y.view<nk::bfloat16>(), nk::then(nk::times_silu(c["z"])));
  expect_nearly_all_equal(c.y, c.tensors.at("y"));
}

TEST(Blocks, DitGatesItsResidualAndModulates) {
  const auto c = block<float>("dit_block");
  nk::LayerNorm<float>{1e-5}.one_plus_weight()(
      nk::add(c["x"], c["stream"], c["stream"]).gate(c["gate"]), c["scale"], c["shift"],
      c.y.view<float>());
  EXPECT_TRUE(c.tensors.at("stream").bits() == c.tensors.at("sum").bits());
  EXPECT_TRUE(is_near(c.y, c.tensors.at("y").values(), 4e-6));
}

TEST(Blocks, UnetAddsTheTimeAndActivates) {
  const auto c = block<float>("unet_block");
  nk::GroupNorm<float>{1e-6, nk::Groups{32}}(nk::add(c["x"], c["time"], nk::none), c["weight"],
                                             c["bias"], c.y.view<float>(), nk::then(nk::silu));
  EXPECT_TRUE(is_near(c.y, c.tensors.at("y").values(), 4e-6));
}

}  // namespace
}  // namespace test
