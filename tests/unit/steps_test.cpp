// Steps and the modifiers of nk::add, against a plain call and one pass for each, bit for bit.
#include <normkit/eigen.hpp>

#include "support/allocations.hpp"
#include "support/backends.hpp"
#include "support/functors.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

using nk::detail::pinned;

// An operand's values at each element of x. One of rank 1 follows the given axis.
Values over(const Tensor& operand, const Shape& shape, int axis) {
  Tensor wide = operand;
  const std::size_t rank = operand.shape.size(), skipped = rank == 1 ? axis : shape.size() - rank;
  wide.shape = shape;
  wide.strides.assign(shape.size(), 0);
  for (std::size_t k = 0; k < rank; ++k)
    wide.strides[skipped + k] = operand.shape[k] == 1 ? 0 : operand.strides[k];
  return wide.values();
}

// From this seed on, rows are too wide for the buffer, and suit its pieces.
constexpr Index wide_seed = 1000000;

// One call in a random layout, with the unfused passes over its plain result.
template <class T> struct Unfused {
  using Real = typename TypeSet<T>::Real;

  Random random;
  Problem p;
  bool is_tidy;  // all tensors are dense
  std::vector<Real> v;

  Unfused(std::uint64_t seed, Dtype dtype, Norm norm, int first, int last)
      : random(seed), is_tidy(random.one_in(2)) {
    Shape shape{random.pick({1, 1, 2, 3}), random.pick({1, 4, 18, 70}),
                random.pick({2, 6, 64, 128, 200})};
    if (random.one_in(12)) shape = {2, 2, random.pick({1100, 4200, 8300})};
    if (seed >= wide_seed) shape = {1, 3, random.pick({8320, 12352})};
    p.norm = norm, p.types = dtype, p.first = first, p.last = last;
    p.x = tensor(shape, false);
    p.channel_groups = shape[p.axis(first)] % 2 == 0 ? 2 : 1;
    if (random.one_in(3))
      random.fill(p.x.slice(1, 0, 1), random.pick({50.0L, 1e4L}),
                  dtype == Dtype::f16 ? 1 : random.pick({1.0L, 1e30L}));
    if (random.one_in(9)) p.x.slice(0, 0, 1).slice(1, 0, 1).slice(2, 1, 1).fill({NAN});
    p = with_tensors(p, p.x, random);
    p.y = tensor(shape, false);
    p.round_before_weight = random.one_in(3);
    p.executor = threads(2);
  }

  Tensor tensor(const Shape& shape, bool input) {
    return random.fill(Tensor(p.types.x, shape, is_tidy ? Shape{} : random.strides(shape, input)));
  }
  Shape repeating(Shape shape) {
    for (Index& extent : shape) extent = random.one_in(2) ? 1 : extent;
    return shape;
  }
  // Like x, like the weight, or with 1 on any axes.
  Tensor operand() {
    const Index kind = random.below(3);
    return tensor(kind == 0   ? p.x.shape
                  : kind == 1 ? p.parameter_shape()
                              : repeating(p.x.shape),
                  true);
  }
  Tensor table(Index pairs) {
    Shape shape = repeating(p.x.shape);
    shape.back() = pairs;
    return tensor(shape, true);
  }
  Index some_pairs() {
    const Index most = std::min<Index>(p.x.shape[2] / 2, sizeof(Real) == 4 ? 2048 : 512);
    return random.one_in(2) ? most : 1 + random.below(most);
  }
  Values at_x(const Tensor& operand) const { return over(operand, p.x.shape, p.axis(p.first)); }

  void plain_call(const Tensor& x) {
    Problem plain = p;
    plain.x = x, plain.y = x.like(x.dtype), plain.types = x.dtype;
    for (Tensor* parameter : {&plain.weight, &plain.bias}) {
      if (*parameter) *parameter = parameter->like(x.dtype).fill(parameter->values());
    }
    forward(plain);
    rstd = p.rstd.bits();
    p.rstd.fill({7});
    const Values y = plain.y.values();
    v.assign(y.begin(), y.end());
  }
  // Each step takes its input rounded to T.
  template <class Formula> void pass(const Formula& formula) {
    for (Real& value : v) value = T(value);
    const std::vector<Real> before = v;
    for (std::size_t i = 0; i < v.size(); ++i) v[i] = formula(before, i);
  }
  void plus(const Tensor& t) {
    pass([u = at_x(t)](const auto& in, std::size_t i) { return in[i] + static_cast<Real>(u[i]); });
  }
  void times(const Values& u) {
    pass([&](const auto& in, std::size_t i) { return in[i] * static_cast<Real>(u[i]); });
  }
  // The library's own, whose accuracy Fusions.GatedValueIsWithinItsBound checks.
  static Values silu(const Values& z) {
    std::vector<Real> values(z.begin(), z.end());
    const Real one = 1;
    const auto all = nk::view(values.data(), {z.size()});
    nk::RMSNorm<Real>{0}(nk::view(&one, {z.size()}, {0}), nk::none, all,
                         nk::then(nk::times_silu(all)));
    return {values.begin(), values.end()};
  }
  void silu() {
    pass([](const auto& in, std::size_t i) { return in[i]; });
    const Values result = silu(Values(v.begin(), v.end()));
    v.assign(result.begin(), result.end());
  }
  void rope(const Tensor& cos, const Tensor& sin, bool interleaved) {
    const std::size_t width = p.x.shape[2], h = cos.shape[2];
    const Shape shape{p.x.shape[0], p.x.shape[1], cos.shape[2]};
    pass([&, c = over(cos, shape, 0), s = over(sin, shape, 0)](const auto& in, std::size_t i) {
      const std::size_t j = i % width, entry = i / width * h + (interleaved ? j / 2 : j % h);
      if (j >= 2 * h) return in[i];
      const bool is_first = interleaved ? j % 2 == 0 : j < h;
      const std::size_t apart = interleaved ? 1 : h;
      const Real other = is_first ? -in[i + apart] : in[i - apart];
      return pinned(in[i] * static_cast<Real>(c[entry])) +
             pinned(other * static_cast<Real>(s[entry]));
    });
  }

  // The custom step shows the group and the element that it was told of.
  static Real mark(Real value, std::size_t group, std::size_t element) {
    return value + static_cast<Real>((group * 7 + element) % 61);
  }
  static void mark_all(Real* values, std::size_t count, std::size_t group, std::size_t first) {
    for (std::size_t k = 0; k < count; ++k) values[k] = mark(values[k], group, first + k);
  }
  void custom() {
    const std::size_t rows = p.x.shape[1], width = p.x.shape[2], groups = p.channel_groups;
    pass([&](const auto& in, std::size_t i) {
      const std::size_t a = i / width / rows, b = i / width % rows, c = i % width;
      if (p.norm == Norm::group && p.first == -1) {
        const std::size_t channels = width / groups;
        return mark(in[i], a * groups + c / channels, b * channels + c % channels);
      }
      if (p.axis(p.last) == 1 && p.norm != Norm::group) return mark(in[i], a * width + c, b);
      const std::size_t size = v.size() / static_cast<std::size_t>(p.groups());
      return mark(in[i], i / size, i % size);
    });
  }

  testing::AssertionResult is_in(const Tensor& y) const {
    if (y.like(y.dtype).fill(Values(v.begin(), v.end())).bits() == y.bits() &&
        rstd == p.rstd.bits())
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << p.describe();
  }

  std::string rstd;
};

template <class Check> void for_each_seed(Index usual, Check check) {
  const Index cases = usual * setting("NORMKIT_TEST_CASES", 1000) / 1000;
  for (const auto& [first, count] : {std::pair(Index{1}, cases), {wide_seed, cases / 15}}) {
    for (Index seed = first; seed < first + count && !testing::Test::HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      check(seed);
    }
  }
}

template <class T, bool Centred, class X, class... Options>
void fused(const Problem& p, const X& x, const Options&... options) {
  using Real = typename TypeSet<T>::Real;
  const auto on = nk::on(EagerExecutor{p.executor});
  const auto weight = p.weight.view<const T>();
  if constexpr (Centred) {
    with_functor<T, true>(p, [&](auto norm) {
      norm(x, weight, p.bias.view<const T>(), p.y.view<T>(),
           nk::stats(p.mean.view<Real>(), p.rstd.view<Real>()), on, options...);
    });
  } else {
    with_conventions(nk::RMSNorm<T, nk::dynamic>{p.epsilon, {p.first, p.last}}, p)(
        x, weight, p.y.view<T>(), options..., nk::stats(p.rstd.view<Real>()), on);
  }
}

// The last axis, an inner one, several, and both layouts of GroupNorm.
template <class T> Unfused<T> over_any_axes(Index seed, Dtype dtype, bool centred) {
  const Norm norm = !centred ? Norm::rms : seed % 5 < 3 ? Norm::layer : Norm::group;
  const int first = seed % 5 == 0 || seed % 5 == 3 ? -1 : 1;
  return {static_cast<std::uint64_t>(seed), dtype, norm, first, seed % 5 == 2 ? -1 : first};
}

template <class T, bool Centred> void check_elementwise(Dtype dtype) {
  for_each_seed(200, [&](Index seed) {
    Unfused<T> u = over_any_axes<T>(seed, dtype, Centred);
    const Index in_place = u.random.below(3);
    const Tensor scale = u.operand(), z = u.operand(), shift = in_place == 1 ? u.p.y : u.operand();
    u.plain_call(u.p.x);
    u.times(u.at_x(scale)), u.plus(shift), u.silu(), u.times(u.silu(u.at_x(z)));
    if (in_place == 2) u.p.y = u.p.x;
    fused<T, Centred>(u.p, u.p.x.template view<const T>(),
                      nk::then(nk::times(scale.view<const T>()), nk::plus(shift.view<T>()),
                               nk::silu, nk::times_silu(z.view<T>())));
    EXPECT_TRUE(u.is_in(u.p.y));
  });
}

TEST(Steps, ElementwiseOnesHaveTheBitsOfTheirPasses) {
  check_elementwise<float, false>(Dtype::f32);
  check_elementwise<nk::float16, false>(Dtype::f16);
  check_elementwise<nk::bfloat16, true>(Dtype::bf16);
}

template <class T> void check_rotations(Dtype dtype) {
  for_each_seed(150, [&](Index seed) {
    Unfused<T> u(seed, dtype, Norm::rms, -1, -1);
    const Index pairs = u.some_pairs(), fewer = u.some_pairs(), in_place = u.random.below(3);
    const Tensor cos = u.table(pairs), sin = u.table(pairs), both = u.table(fewer);
    const Tensor scale = u.operand(), shift = in_place == 1 ? u.p.y : u.operand();
    const bool interleaved = u.random.one_in(2);
    u.plain_call(u.p.x);
    u.rope(cos, sin, interleaved), u.times(u.at_x(scale)), u.custom(),
        u.rope(both, both, !interleaved), u.plus(shift);
    if (in_place == 2) u.p.y = u.p.x;
    const auto first = nk::rope(cos.view<T>(), sin.view<T>()),
               second = nk::rope(both.view<T>(), both.view<T>());
    fused<T, false>(u.p, u.p.x.template view<const T>(),
                    nk::then(interleaved ? first.interleaved() : first, nk::times(scale.view<T>()),
                             nk::custom(u.mark_all), interleaved ? second : second.interleaved(),
                             nk::plus(shift.view<T>())));
    EXPECT_TRUE(u.is_in(u.p.y));
  });
}

TEST(Steps, RotationsHaveTheBitsOfTheirPasses) {
  check_rotations<nk::bfloat16>(Dtype::bf16);
  check_rotations<double>(Dtype::f64);
}

// Narrow rows then need no buffer.
template <class T> void check_lone_rotation(Unfused<T>& u, Index pairs) {
  const Tensor cos = u.table(pairs), sin = u.table(pairs);
  const bool interleaved = u.random.one_in(4);
  u.plain_call(u.p.x);
  u.rope(cos, sin, interleaved);
  if (u.random.one_in(2)) u.p.y = u.p.x;
  const auto rope = nk::rope(cos.view<T>(), sin.view<T>());
  fused<T, false>(u.p, u.p.x.template view<const T>(),
                  nk::then(interleaved ? rope.interleaved() : rope));
  EXPECT_TRUE(u.is_in(u.p.y));
}

// In bfloat16 it goes in split blocks.
TEST(Steps, ALoneRotationHasTheBitsOfItsPass) {
  for_each_seed(150, [&](Index seed) {
    Unfused<nk::bfloat16> u(seed, Dtype::bf16, Norm::rms, -1, -1);
    check_lone_rotation(u, u.some_pairs());
  });
}

// In fp32, rows whose pairs and rest are whole blocks have a loop of their own.
TEST(Steps, ARotationOfWholeBlocksHasTheBitsOfItsPass) {
  for_each_seed(500, [&](Index seed) {
    Unfused<float> u(seed, Dtype::f32, Norm::rms, -1, -1);
    const Index most = u.p.x.shape[2] / 2;
    if (most >= 32) check_lone_rotation(u, std::min(u.random.pick<Index>({8, 16, 32, 64}), most));
  });
}

// Heads whose halves end inside a block take turns in place. None may be left out or written twice.
void expect_bits_of_a_copy(Index tokens, Index heads, Index width, Random& random) {
  for (const Index parts : {1, 3}) {
    const Tensor qkv = random.tensor(Dtype::f32, {tokens, parts * heads, width}),
                 q = qkv.slice(1, 0, heads), y = random.tensor(Dtype::f32, q.shape),
                 w = random.tensor(Dtype::f32, {width}),
                 table = random.tensor(Dtype::f32, {tokens, 1, width / 2});
    random.fill(q.slice(0, 13, 1).slice(1, 3, 1), 0, 1e30);  // which needs a second attempt
    for (const Tensor& out : {y, q})
      nk::RMSNorm<float>{1e-6}(q.view<float>(), w.view<float>(), out.view<float>(),
                               nk::then(nk::rope(table.view<float>(), table.view<float>())));
    for (const auto value : y.values()) ASSERT_TRUE(std::isfinite(value));
    ASSERT_TRUE(q.bits() == y.bits()) << width << " " << heads << " " << parts;
  }
}

TEST(Steps, HeadsRotatedInPlaceHaveTheBitsOfACopy) {
  Random random(9);
  for (const Index width : {6, 16, 32, 80, 96}) {
    for (const Index heads : {5, 8}) expect_bits_of_a_copy(21, heads, width, random);
  }
}

#if NORMKIT_LAST_TARGET > 128
// Their batches end inside tokens.
TEST(Steps, HeadsFromMemoryRotatedInPlaceHaveTheBitsOfACopy) {
  Random random(9);
  with_caches({1, 48, 1, 1}, [&] {
    for (const Index width : {96, 128}) expect_bits_of_a_copy(90, 17, width, random);
  });
}

// With the caches of a CPU that has nothing beyond L1.
TEST(Steps, StreamedRotationsHaveTheBitsOfCachedOnes) {
  Random random(8);
  for (const auto& [width, pairs] :
       {std::pair<Index, Index>(128, 64), {128, 24}, {96, 48}, {1536, 768}, {1100, 32}}) {
    const Index count = nk::detail::tuning::cached_elements / width + 1;
    const Tensor x = random.tensor(Dtype::f32, {count, width}),
                 w = random.tensor(Dtype::f32, {width});
    const Tensor table = random.tensor(Dtype::f32, {count, pairs});
    const auto rotated = [&](Index offset) {
      const Tensor y = x.placed(offset);
      nk::RMSNorm<float>{1e-6}(x.view<float>(), w.view<float>(), y.view<float>(),
                               nk::then(nk::rope(table.view<float>(), table.view<float>())));
      return y.bits();
    };
    const std::string cached = rotated(0);
    with_caches({1, 48, 1, 1}, [&] {
      for (const Index offset : {0, 1, 4})
        EXPECT_TRUE(rotated(offset) == cached) << x.shape[1] << " " << offset;
    });
  }
}

// As rows, as heads with gaps in z, and as an image. Long lines are aligned first.
TEST(Steps, StreamedGatesHaveTheBitsOfCachedOnes) {
  Random random(8);
  for (const Shape& shape : {Shape{52, 20, 128}, {43, 4, 768}, {8, 8, 2112}}) {
    const Tensor x = random.tensor(Dtype::f32, shape), w = random.tensor(Dtype::f32, {shape[2]}),
                 z = random.tensor(Dtype::f32, {shape[0], shape[1] + 1, shape[2]})
                         .slice(1, 1, shape[1]);
    const auto gated = [&](Index offset) {
      const Tensor y = x.placed(offset), image = x.placed(offset);
      nk::RMSNorm<float>{1e-6}(x.view<float>(), w.view<float>(), y.view<float>(),
                               nk::then(nk::times_silu(z.view<float>())));
      nk::GroupNorm<float>{1e-5, nk::Groups{2}}(x.view<float>(), nk::none, nk::none,
                                                image.view<float>(), nk::then(nk::silu));
      return y.bits() + image.bits();
    };
    const std::string cached = gated(0);
    with_caches({1, 48, 1, 1}, [&] {
      for (const Index offset : {0, 1, 4})
        EXPECT_TRUE(gated(offset) == cached) << x.shape[2] << " " << offset;
    });
  }
}
#endif

TEST(Steps, CustomIsToldItsGroupAndElements) {
  for_each_seed(300, [&](Index seed) {
    Unfused<float> u = over_any_axes<float>(seed, Dtype::f32, true);
    u.plain_call(u.p.x);
    u.custom();
    fused<float, true>(u.p, u.p.x.view<const float>(), nk::then(nk::custom(&u.mark_all)));
    EXPECT_TRUE(u.is_in(u.p.y));
  });
}

TEST(Steps, RunBetweenASourceAndASink) {
  for_each_seed(100, [&](Index seed) {
    Unfused<float> u(seed, Dtype::f32, Norm::rms, -1, -1);
    const Tensor table = u.table(u.some_pairs()), shift = u.operand(),
                 zero = Tensor::of(Dtype::f32, {1}, {0});
    const Tensor sum = u.tensor(u.p.x.shape, false);
    u.plain_call(u.p.x);
    u.rope(table, table, false), u.plus(shift);
    std::vector<std::int8_t> values(u.v.size());
    std::vector<float> scales(u.p.groups());
    const auto steps =
        nk::then(nk::rope(table.view<float>(), table.view<float>()), nk::plus(shift.view<float>()));
    const auto source = nk::add(u.p.x.view<float>(), zero.view<float>(), sum.view<float>());
    const auto weight = u.p.weight.view<float>();
    const auto sink = nk::quantize_int8(nk::view(values.data(), u.p.x.shape), scales);
    const AllocationCount allocated;
    nk::RMSNorm<float>{u.p.epsilon}(source, weight, sink, steps);
    EXPECT_EQ(allocated.calls(), 0);
    EXPECT_TRUE(sum.bits() == u.p.x.bits());
    const Index width = u.p.x.shape[2];
    for (std::size_t row = 0; row < scales.size(); ++row) {
      const float* const y = &u.v[row * width];
      if (std::isnan(y[0])) {
        ASSERT_TRUE(std::isnan(scales[row]));
        continue;
      }
      const float peak = std::abs(*std::max_element(
          y, y + width, [](float a, float b) { return std::abs(a) < std::abs(b); }));
      ASSERT_EQ(scales[row], peak / 127);
      for (Index i = 0; i < width; ++i)
        ASSERT_EQ(values[row * width + i], std::round(y[i] * (1 / scales[row])));
    }
  });
}

TEST(Steps, RunBeforeAProduct) {
  Unfused<float> u(1, Dtype::f32, Norm::rms, -1, -1);
  u.p = rows(Norm::rms, Dtype::f32, {1, 3000, 64}, u.random);
  u.plain_call(u.p.x);
  u.custom();
  Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> out(3000, 64);
  const Eigen::MatrixXf identity = Eigen::MatrixXf::Identity(64, 64);
  nk::RMSNorm<float>{u.p.epsilon}(nk::view(u.p.x.view<float>().data(), {3000, 64}),
                                  u.p.weight.view<float>(), nk::linear(identity, nk::none, out),
                                  nk::then(nk::custom(u.mark_all)));
  EXPECT_TRUE(std::equal(u.v.begin(), u.v.end(), out.data()));
}

template <bool Centred, bool Rounds> void check_sums() {
  using T = nk::bfloat16;
  for_each_seed(250, [&](Index seed) {
    Unfused<T> u = over_any_axes<T>(seed, Dtype::bf16, Centred);
    const bool in_place = u.random.one_in(2);
    const Tensor sum = u.tensor(u.p.x.shape, false), bias = u.operand(), gate = u.operand();
    const Tensor residual = in_place ? sum : u.operand();
    const float alpha = has_fma() ? 1.7F : 1;
    const Values x = u.p.x.values(), r = u.at_x(residual), b = u.at_x(bias), g = u.at_x(gate);
    // A sum that is rounded decides the order in which it is added up, and otherwise x does.
    const Tensor wanted =
        Tensor(Rounds ? Dtype::bf16 : Dtype::f32, sum.shape, (Rounds ? sum : u.p.x).strides)
            .fill([&](Index i) {
              const float gated =
                  pinned(static_cast<float>(g[i]) *
                         pinned(static_cast<float>(x[i]) + static_cast<float>(b[i])));
              return std::fmaf(alpha, static_cast<float>(r[i]), gated);
            });
    u.p.round_before_weight &= Rounds;
    u.plain_call(wanted);
    const auto source = nk::add(u.p.x.view<const T>(), residual.view<const T>(), sum.view<T>());
    if constexpr (Rounds) {
      fused<T, Centred>(u.p, source.gate(gate.view<T>()).alpha(alpha).bias(bias.view<T>()));
    } else {
      fused<T, Centred>(u.p,
                        source.alpha(alpha).bias(bias.view<T>()).unrounded().gate(gate.view<T>()));
    }
    EXPECT_TRUE(u.is_in(u.p.y));
    EXPECT_TRUE(sum.bits() == sum.like(Dtype::bf16).fill(wanted.values()).bits());
  });
}

TEST(Sums, WithABiasAndAGateHaveTheBitsOfAPlainCall) { check_sums<true, true>(); }
TEST(Sums, UnroundedHaveThoseOfOneInFloat) { check_sums<false, false>(); }

// The peak of a wide row takes a pass of its own, which must not add to the stream.
TEST(Sums, UnroundedInPlaceAreAddedOnceBeforeAQuantizer) {
  using T = nk::bfloat16;
  for (const Index width : {4096, 12352}) {
    const std::vector<T> x(width, T(1));
    std::vector<T> stream(width, T(2));
    std::vector<std::int8_t> values(width);
    std::vector<float> scale(1);
    nk::RMSNorm<T>{0}(nk::add(x, stream, stream).unrounded(), nk::none,
                      nk::quantize_int8(values, scale));
    EXPECT_TRUE(std::all_of(stream.begin(), stream.end(), [](float sum) { return sum == 3; }));
    EXPECT_EQ(std::count(values.begin(), values.end(), 127), width);
  }
}

TEST(Steps, BadOperandsAreRefused) {
  Random random(1);
  const Problem p = rows(Norm::rms, Dtype::f32, {2, 4, 16}, random);
  const Tensor other = random.tensor(Dtype::f32, {3, 4, 16}), sum = other.slice(0, 0, 2),
               table = random.tensor(Dtype::f32, {2, 1, 8});
  const std::string before = p.bits() + other.bits();
  const auto refuses = [&](const Tensor& cos, const Tensor& sin, const Tensor& shift,
                           const char* part) {
    std::vector<std::int8_t> values(128, 77);
    std::vector<float> scales(8);
    EXPECT_TRUE(is_refused(
        [&] {
          nk::RMSNorm<float>{1e-5}(nk::add(p.x.view<float>(), p.x.view<float>(), sum.view<float>()),
                                   p.weight.view<float>(),
                                   nk::quantize_int8(nk::view(values.data(), p.x.shape), scales),
                                   nk::then(nk::rope(cos.view<float>(), sin.view<float>()),
                                            nk::plus(shift.view<float>())));
        },
        part));
    EXPECT_EQ(std::count(values.begin(), values.end(), 77), 128);
  };
  refuses(table, table, other, "the operand of plus has shape [3, 4, 16]");
  refuses(table, table, sum, "sum overlaps the operand of plus");
  refuses(sum.slice(2, 0, 8), table, p.x, "sum overlaps cos");
  refuses(table, table.slice(2, 0, 4), p.x,
          "sin has shape [2, 1, 4], but needs the last extent of cos");
  for (const Shape& shape : {Shape{8}, Shape{2, 2, 8}, Shape{2, 1, 9}})
    refuses(random.tensor(Dtype::f32, shape), table, p.x, "cos has shape");
  const auto rope = nk::then(nk::rope(table.view<float>(), table.view<float>()));
  const auto x = p.x.view<float>(), y = p.y.view<float>();
  EXPECT_TRUE(is_refused(
      [&] {
        nk::RMSNorm<float, nk::dynamic>{1e-5, {1, 2}}(x, nk::none, y, rope);
      },
      "rope needs the last axis"));
  // Its length times the rows would overflow.
  constexpr Index longest = Index{1} << (sizeof(std::size_t) > 4 ? 50 : 27);
  const auto endless = nk::view(x.data(), {1, longest});
  const auto tall = nk::view(y.data(), {1 << 20, 16});
  EXPECT_TRUE(is_refused(
      [&] { nk::RMSNorm<float>{1e-5}(tall, nk::none, tall, nk::then(nk::rope(endless, endless))); },
      "cos has shape [1, " + std::to_string(longest) + "]"));
  EXPECT_TRUE(p.bits() + other.bits() == before);
}

}  // namespace
}  // namespace test
