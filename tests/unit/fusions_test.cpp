// Each fusion against its unfused steps.
#include <cmath>
#include <normkit/normkit.hpp>

#include "support/backends.hpp"
#include "support/fused.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

// Narrow, wide, too wide to stash and large enough for threads, in pieces, and with the features
// strided.
template <class Check> void for_each_layout(Dtype dtype, Check check) {
  Random random(1);
  for (const Norm norm : both_norms) {
    if (!is_built(norm, dtype)) continue;
    for (const Shape& shape : {Shape{37, 32}, Shape{5, 21}, Shape{5, 1120}, Shape{4, 301},
                               Shape{32, 8224}, Shape{3, 12352}}) {
      for (const bool transposed : {false, true}) {
        if (transposed && shape[1] > 8000) continue;
        Problem p = rows(norm, dtype, shape, random);
        if (transposed) p.x = random.fill(Tensor(dtype, shape, {1, shape[0]}));
        random.fill(p.x.slice(0, 1, 1), 50);
        p.one_plus_weight = shape[1] == 301;
        p.executor = threads(2);
        SCOPED_TRACE(p.describe());
        check(p, random);
        if (testing::Test::HasFailure()) return;
      }
    }
  }
}

// The plain call on the given x, with outputs of its own. A 16-bit problem may take an f32 x.
Problem plain_call(Problem p, const Tensor& x, Dtype out) {
  p.x = x;
  p.types = x.dtype;
  p.y = x.like(x.dtype);
  for (Tensor* tensor : {&p.weight, &p.bias}) {
    if (*tensor) *tensor = tensor->like(x.dtype).fill(tensor->values());
  }
  p.rstd = p.rstd.copy();
  forward(p);
  p.y = x.like(out).fill(p.y.values());
  return p;
}

TEST(Fusions, AddHasTheBitsOfAPlainCallOnItsSum) {
  for (const AddTypes types : all_add_types) {
    const Dtype dtype = activation_type(types);
    for_each_layout(dtype, [&](Problem p, Random& random) {
      const bool keeps_sum = types != AddTypes::bf16_without_sum;
      p.alpha = has_fma() && random.one_in(2) ? 1.7 : 1;
      const Tensor residual = random.tensor(stream_type(types), p.x.shape);
      const Values x = p.x.values();
      const Values r = residual.values();
      const Tensor wanted =
          p.x.like(keeps_sum ? stream_type(types) : Dtype::f32).fill([&](Index i) -> Exact {
            if (dtype == Dtype::f64)
              return std::fma(p.alpha, static_cast<double>(r[i]), static_cast<double>(x[i]));
            return std::fmaf(static_cast<float>(p.alpha), static_cast<float>(r[i]),
                             static_cast<float>(x[i]));
          });
      const Problem plain = plain_call(p, wanted, dtype);

      for (const bool in_place : {false, true}) {
        const Tensor sum = in_place ? residual : residual.like(residual.dtype);
        if (in_place) p.y = p.x;
        forward_add(p, types, residual, sum);
        EXPECT_TRUE(!keeps_sum || sum.bits() == wanted.bits());
        EXPECT_TRUE(p.y.bits() == plain.y.bits());
        EXPECT_TRUE(p.rstd.bits() == plain.rstd.bits());
      }
    });
  }
}

// A batch of narrow rows has stored all its sums by the time that one of them is doubted. Rows that
// go singly, as a share of 18x64 does, have not.
TEST(Fusions, AddInPlaceAddsOnceAroundDoubtfulRows) {
  Random random(12);
  for (const AddTypes types : {AddTypes::f32, AddTypes::bf16}) {
    const Dtype dtype = activation_type(types);
    for (const auto& [count, width] :
         {std::pair<Index, Index>(70, 8), {70, 40}, {70, 250}, {70, 600}, {18, 64}, {18, 3584}}) {
      for (const auto& [gap, shares] : {std::pair(0, 0), {0, 3}, {5, 0}, {5, 2}}) {
        Problem p =
            rows(dtype == Dtype::f32 ? Norm::layer : Norm::rms, dtype, {count, width}, random);
        for (const Index row :
             {Index{15}, Index{16}, random.below(count), random.below(count), count - 2})
          random.fill(p.x.slice(0, row, 1), 0, 1e30);
        const Tensor residual = random.fill(Tensor(dtype, p.x.shape, {width + gap, 1}));
        const Tensor sum = p.x.like(dtype);
        forward_add(p, types, residual, sum);
        const std::string apart = p.y.bits() + sum.bits();
        p.y.fill({77});
        for (p.shares = shares; p.share < std::max(shares, 1); ++p.share)
          forward_add(p, types, residual, residual);
        ASSERT_TRUE(p.y.bits() + residual.bits() == apart) << gap << " " << p.describe();
      }
    }
  }
}

TEST(Fusions, StreamedAddKeepsBothOutputs) {
  Random random(2);
  Problem p = rows(Norm::layer, Dtype::f32, {1, 4, 1000}, random);
  random.fill(p.x.slice(1, 1, 1), 50);       // measured around a pivot
  random.fill(p.x.slice(1, 2, 1), 0, 1e30);  // takes the second attempt
  Tensor residual = random.tensor(Dtype::f32, p.x.shape);
  const Tensor one_sum = residual.like(Dtype::f32);
  forward_add(p, AddTypes::f32, residual, one_sum);
  const std::string wanted = p.y.bits() + one_sum.bits();

  constexpr Index count = 2500;
  p.x.shape[0] = residual.shape[0] = count;
  p.x.strides[0] = residual.strides[0] = 0;
  p.mean = p.rstd = Tensor();
  for (const Index gap : {0, 3}) {
    const Tensor both(Dtype::f32, {2 * count, 4, 1008});
    p.y = both.slice(0, 0, count).slice(2, 0, 1000);
    const Tensor sum = both.slice(0, count, count).slice(2, gap, 1000);
    forward_add(p, AddTypes::f32, residual, sum);
    for (Index row = 0; row < count; row += 357)
      ASSERT_TRUE(p.y.slice(0, row, 1).bits() + sum.slice(0, row, 1).bits() == wanted);
  }
}

#if NORMKIT_LAST_TARGET > 128
// Around doubtful rows, in one call and in shares. y starts so many elements into a cache line.
void check_add_in_place(std::initializer_list<Index> widths, nk::detail::Caches caches,
                        Index in_y) {
  Random random(14);
  for (const AddTypes types : {AddTypes::f32, AddTypes::bf16, AddTypes::bf16_on_f32_stream}) {
    const Dtype dtype = activation_type(types);
    for (const Index width : widths) {
      const Index count = 2 * nk::detail::tuning::cached_elements / width;
      Problem p =
          rows(dtype == Dtype::f32 ? Norm::layer : Norm::rms, dtype, {count, width}, random);
      if (in_y > 0) p.y = p.y.placed(in_y);
      for (const Index row : {Index{3}, random.below(count), count - 2})
        random.fill(p.x.slice(0, row, 1), 0, 1e30);
      const Tensor residual =
          random.tensor(types == AddTypes::bf16 ? dtype : Dtype::f32, p.x.shape);
      const Tensor sum = residual.like(residual.dtype);
      with_caches({0, 255, 65535, 1 << 30}, [&] { forward_add(p, types, residual, sum); });
      const std::string apart = p.y.bits() + sum.bits();
      for (const Index shares : {0, 3}) {
        p.y.fill({77}), sum.fill(residual.values());
        for (p.shares = shares, p.share = 0; p.share < std::max<Index>(shares, 1); ++p.share)
          with_caches(caches, [&] { forward_add(p, types, sum, sum); });
        ASSERT_TRUE(p.y.bits() + sum.bits() == apart) << p.describe();
      }
    }
  }
}

// With these caches, fp32 rows that 64 divides go singly, and others in batches.
TEST(Fusions, AddInPlaceBeyondL2AddsOnceAroundDoubtfulRows) {
  check_add_in_place({64, 96, 512}, {1, 48, 512, 1 << 30}, 0);
}

// This y cannot stream, and rows from 512 bytes on then leave their batches.
TEST(Fusions, AddInPlaceFromMemoryAddsOnceAroundDoubtfulRows) {
  check_add_in_place({80, 144, 320}, {1, 48, 1, 1}, 8);
}

// Those are the caches of a CPU whose sums stream, but with nothing beyond L1.
// Rows that crowd L1 go singly in place, from memory too.
TEST(Fusions, WideRowsInPlaceHaveTheBitsOfACopy) {
  Random random(14);
  for (const Norm norm : both_norms) {
    for (const Index width : {2560, 4096, 4100, 8192}) {
      const Index count = nk::detail::tuning::cached_elements / width + 1;
      Problem p = rows(norm, Dtype::f32, {count, width}, random);
      random.fill(p.x.slice(0, 3, 1), 50);       // measured around a pivot
      random.fill(p.x.slice(0, 9, 1), 0, 1e30);  // takes the second attempt
      const Tensor other = random.tensor(Dtype::f32, p.x.shape), sum = other.like(Dtype::f32);
      const auto all_calls = [&](bool is_in_place) {
        Problem call = p;
        if (is_in_place) call.x = p.y;
        p.y.fill(p.x.values()), forward(call);
        std::string bits = p.y.bits();
        p.y.fill(p.x.values()), forward_gate(call, other);
        bits += p.y.bits();
        p.y.fill(p.x.values()), sum.fill(other.values());
        forward_add(call, AddTypes::f32, is_in_place ? sum : other, sum);
        return bits + p.y.bits() + sum.bits();
      };
      const std::string apart = all_calls(false);
      for (const int third_level : {1, 1 << 30}) {
        with_caches({1, 48, 1024, third_level},
                    [&] { EXPECT_TRUE(all_calls(true) == apart) << p.describe(); });
      }
    }
  }
}

TEST(Fusions, StreamedSumsHaveTheBitsOfCachedOnes) {
  Random random(13);
  for (const AddTypes types : {AddTypes::f32, AddTypes::bf16_on_f32_stream}) {
    const Dtype dtype = activation_type(types);
    for (const Index width : {320, 1040, 2112}) {
      const Index count = nk::detail::tuning::cached_elements / width + 1;
      Problem p =
          rows(dtype == Dtype::f32 ? Norm::layer : Norm::rms, dtype, {count, width}, random);
      random.fill(p.x.slice(0, 9, 1), 50);        // measured around a pivot
      random.fill(p.x.slice(0, 20, 1), 0, 1e30);  // takes the second attempt
      const Tensor residual = random.tensor(Dtype::f32, p.x.shape);
      Tensor sum = residual.like(Dtype::f32);
      forward_add(p, types, residual, sum);
      const std::string cached = p.y.bits() + sum.bits();
      // The last is in place.
      for (const auto& [in_y, in_sum] : {std::pair(0, 0), {0, 4}, {4, 0}, {4, 12}, {0, -1}}) {
        p.y = p.y.placed(in_y), sum = sum.placed(std::max(in_sum, 0));
        if (in_sum < 0) sum.fill(residual.values());
        const Tensor& added = in_sum < 0 ? sum : residual;
        with_caches({1, 48, 1, 1}, [&] { forward_add(p, types, added, sum); });
        ASSERT_TRUE(p.y.bits() + sum.bits() == cached)
            << in_y << " " << in_sum << " " << p.describe();
      }
    }
  }
}
#endif

TEST(Fusions, GateIsAccurate) {
  for (const Dtype dtype : all_dtypes) {
    for_each_layout(dtype, [&](const Problem& p, Random& random) {
      const Tensor z = random.tensor(dtype, p.x.shape, 0, 3);
      const Values x = p.x.values();
      const Values gates = z.values();
      Problem exact = p;
      exact.x = p.x.like(Dtype::f64).fill([&](Index i) {
        return x[i] * gates[i] / (1 + std::exp(-gates[i]));
      });
      forward_gate(p, z);
      EXPECT_TRUE(matches("y", p.y, expectations(exact).y));
    });
  }
}

// Many rows share one place in the stash.
TEST(Fusions, GatedRowsHaveTheBitsOfSingleOnes) {
  Random random(14);
  for (const auto& [norm, dtype] :
       {std::pair(Norm::layer, Dtype::f32), {Norm::rms, Dtype::bf16}, {Norm::rms, Dtype::f64}}) {
    for (const auto& [count, width] :
         {std::pair<Index, Index>(140, 512), {140, 777}, {20, 4096}, {20, 8192}}) {
      Problem p = rows(norm, dtype, {count, width}, random);
      p.mean = p.rstd = Tensor();
      p.y = p.y.placed(random.pick({0, 3, 16}));
      const Tensor z = random.tensor(dtype, p.x.shape, 0, 3);
      random.fill(p.x.slice(0, 1, 1), 50), z.slice(0, 1, 1).fill({4});  // measured around a pivot
      random.fill(p.x.slice(0, 3, 1), 0, 1e30);                         // takes the second attempt
      forward_gate(p, z);
      Problem one = p;
      one.y = Tensor(dtype, {1, width});
      for (Index row = 0; row < count; ++row) {
        one.x = p.x.slice(0, row, 1);
        forward_gate(one, z.slice(0, row, 1));
        ASSERT_TRUE(one.y.bits() == p.y.slice(0, row, 1).bits()) << row << " " << p.describe();
      }
    }
  }
}

// A row of one value, under an epsilon that swamps it, shows the gated value itself.
TEST(Fusions, GatedValueIsWithinItsBound) {
  constexpr Index count = 100000;
  for (const auto& [dtype, reach, relative, absolute] :
       {std::tuple(Dtype::f32, 100.0L, 4e-7L, 1e-36L),
        std::tuple(Dtype::f64, 800.0L, 8e-16L, 1e-304L)}) {
    Problem p;
    p.norm = Norm::rms;
    p.types = dtype;
    p.epsilon = 0x1p80;
    p.x = Tensor::of(dtype, {count, 1}, {1});
    p.y = p.x.like(dtype);
    p.weight = Tensor::of(dtype, {1}, {1});
    const Tensor z = p.x.like(dtype).fill([reach = reach](Index i) {
      return i == 0 ? -1e30L : reach * std::pow(2.0L * i / count - 1, 3);
    });
    p.x.fill([&, gates = z.values()](Index i) { return gates[i] < -40 ? 0x1p40L : 1; });
    forward_gate(p, z);
    const Values x = p.x.values();
    const Values y = p.y.values();
    const Values gates = z.values();
    for (Index i = 0; i < count; ++i) {
      const Exact silu = gates[i] / (1 + std::exp(-gates[i]));
      ASSERT_LE(std::abs(y[i] * 0x1p40L / x[i] - silu), relative * std::abs(silu) + absolute)
          << gates[i];
    }
  }
}

// The rule of ggml's reference quantizer, on runs of `length` values.
Quantized quantize(const Values& y, Index length, bool half_scales) {
  Quantized result;
  for (auto run = y.begin(); run != y.end(); run += length) {
    float peak = 0;
    for (Index i = 0; i < length; ++i) peak = std::max(peak, std::abs(static_cast<float>(run[i])));
    const float scale = peak / 127;
    const float inverse = scale != 0 ? 1 / scale : 0;
    result.scales.push_back(half_scales ? nk::float16(scale) : scale);
    for (Index i = 0; i < length; ++i)
      result.values.push_back(
          static_cast<std::int8_t>(std::round(static_cast<float>(run[i]) * inverse)));
  }
  return result;
}

TEST(Fusions, QuantizedOutputsAreThoseOfTheFloatOutput) {
  for (const Dtype dtype : all_dtypes) {
    for_each_layout(dtype, [&](const Problem& p, Random&) {
      const Values y =
          plain_call(p, p.x.like(real_for(dtype)).fill(p.x.values()), Dtype::f32).y.values();
      const Index width = p.x.shape[1];
      for (const bool blocks : {false, true}) {
        if (blocks && width % 32 != 0) continue;
        const Quantized got = blocks ? forward_q8_0(p) : forward_int8(p);
        const Quantized wanted = quantize(y, blocks ? 32 : width, blocks);
        EXPECT_TRUE(got.values == wanted.values && got.scales == wanted.scales)
            << "blocks " << blocks;
      }
    });
  }
}

// The rule of ggml's reference quantizer for Q8_K.
std::string quantize_k(const Values& y) {
  std::string bytes;
  for (auto run = y.begin(); run != y.end(); run += 256) {
    nk::BlockQ8_K block{};
    const auto peak = static_cast<float>(*std::max_element(
        run, run + 256, [](Exact a, Exact b) { return std::abs(a) < std::abs(b); }));
    for (int i = 0; peak != 0 && i < 256; ++i) {
      const float inverse = -127 / peak;
      block.scale = 1 / inverse;
      block.values[i] = static_cast<std::int8_t>(
          std::min(127L, std::lrint(inverse * static_cast<float>(run[i]))));
      block.sums[i / 16] = static_cast<std::int16_t>(block.sums[i / 16] + block.values[i]);
    }
    bytes.append(reinterpret_cast<const char*>(&block), sizeof block);
  }
  return bytes;
}

template <class T = nk::BlockQ8_K> std::string bytes_in(const std::vector<T>& all) {
  return all.empty()
             ? ""
             : std::string(reinterpret_cast<const char*>(all.data()), all.size() * sizeof(T));
}

TEST(Fusions, KQuantsAreThoseOfTheFloatOutput) {
  Random random(5);
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f64}) {
    for (const Shape& shape : {Shape{1, 256}, Shape{70, 512}, Shape{9, 8448}}) {
      for (const bool transposed : {false, true}) {
        Problem p = rows(Norm::rms, dtype, shape, random);
        if (transposed) p.x = random.fill(Tensor(dtype, shape, {1, shape[0]}));
        p.executor = threads(2);
        const Problem plain =
            plain_call(p, p.x.like(real_for(dtype)).fill(p.x.values()), Dtype::f32);
        ASSERT_TRUE(bytes_in(forward_q8_k(p)) == quantize_k(plain.y.values())) << p.describe();
      }
    }
  }
}

// 64 does not divide the first width, which therefore stays whole.
TEST(Fusions, BlocksOfRowsInPiecesAreThoseOfTheFloatOutput) {
  Random random(15);
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f64}) {
    for (const Shape& shape : {Shape{1, 3104}, {1, 3136}, {1, 4096}, {1, 5376}, {3, 7424}}) {
      for (const double spread : {1.0, 1e30}) {  // the second takes a second attempt
        Problem p = rows(Norm::rms, dtype, shape, random);
        random.fill(p.x.slice(0, shape[0] / 2, 1), 0, spread);
        const Values y =
            plain_call(p, p.x.like(real_for(dtype)).fill(p.x.values()), Dtype::f32).y.values();
        const Quantized got = forward_q8_0(p), wanted = quantize(y, 32, true);
        ASSERT_TRUE(got.values == wanted.values && got.scales == wanted.scales) << p.describe();
        ASSERT_TRUE(shape[1] % 256 != 0 || bytes_in(forward_q8_k(p)) == quantize_k(y))
            << p.describe();
      }
    }
  }
}

// A token goes in pieces, and the same token twice does not.
TEST(Fusions, TokenInPiecesAddsOnceAndKeepsItsStatistics) {
  using T = nk::bfloat16;
  constexpr Index width = 4160;
  Random random(16);
  for (const double mean : {0, 50}) {
    const Tensor x = random.tensor(Dtype::bf16, {width}, mean, 1),
                 residual = random.tensor(Dtype::bf16, {width}),
                 w = random.tensor(Dtype::bf16, {width});
    const auto first_row = [&](Index count) {
      const Tensor stream = Tensor(Dtype::bf16, {count, width}).fill(residual.values());
      std::vector<nk::BlockQ8_0> blocks(count * width / 32);
      std::vector<float> means(count), rstds(count);
      nk::LayerNorm<T>{1e-5}(nk::add(nk::view(x.view<T>().data(), {count, width}, {0, 1}),
                                     stream.view<T>(), stream.view<T>())
                                 .unrounded(),
                             w.view<T>(), nk::none, nk::quantize_q8_0(blocks),
                             nk::then(nk::plus(w.view<T>())), nk::stats(means, rstds));
      blocks.resize(width / 32), means.resize(1), rstds.resize(1);
      EXPECT_NEAR(means[0], mean, 0.2);
      return stream.slice(0, 0, 1).bits() + bytes_in(blocks) + bytes_in(means) + bytes_in(rstds);
    };
    EXPECT_TRUE(first_row(1) == first_row(2)) << mean;
  }
}

#if NORMKIT_LAST_TARGET > 128
TEST(Fusions, StreamedQuantsAreTheCachedOnes) {
  Random random(14);
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f64}) {
    for (const Index width : {32, 256, 301, 2101, 2304, 4096, 8448}) {
      const Index count = nk::detail::tuning::cached_elements / width + 1;
      Problem p = rows(Norm::rms, dtype, {count, width}, random);
      if (width == 2304) p.x = random.fill(Tensor(dtype, p.x.shape, {1, count}));
      p.x.slice(0, 0, 1).fill({0}), p.x.slice(0, 5, 1).fill({NAN});
      random.fill(p.x.slice(0, 9, 1), 0, 1e30);  // takes the second attempt
      const auto all_formats = [&] {
        std::string bytes = width % 256 == 0 ? bytes_in(forward_q8_k(p)) : "";
        for (const Quantized& q :
             {forward_int8(p), width % 32 == 0 ? forward_q8_0(p) : Quantized{}})
          bytes += bytes_in(q.values) + bytes_in(q.scales);
        return bytes;
      };
      const std::string cached = all_formats();
      with_caches({1, 48, 1, 1}, [&] { EXPECT_TRUE(all_formats() == cached) << p.describe(); });
    }
  }
}
#endif

TEST(Fusions, KQuantTiesZerosAndNans) {
  Random random(6);
  Problem p = rows(Norm::rms, Dtype::f32, {4, 256}, random);
  p.epsilon = 1e-30;
  p.x.fill([](Index i) { return i < 256 ? 1 : i < 512 ? -1 : i == 800 ? NAN : 0; });
  p.weight.fill({0.5, 1.5, -127, 2.5, 127, -0.5, 126.5, 0});
  const std::vector<nk::BlockQ8_K> got = forward_q8_k(p);
  for (const int k : {0, 1}) {
    EXPECT_EQ(got[k].scale, k == 0 ? 1 : -1);
    EXPECT_EQ(std::vector<int>(got[k].values, got[k].values + 8),
              (std::vector<int>{0, 2, -127, 2, 127, 0, 126, 0}));
    EXPECT_EQ(got[k].sums[15], 260);
  }
  EXPECT_TRUE(bytes_in({got[2]}) == bytes_in({nk::BlockQ8_K{}}));
  EXPECT_TRUE(std::isnan(got[3].scale));
  EXPECT_EQ(std::count(got[3].values, got[3].values + 256, 0) +
                std::count(got[3].sums, got[3].sums + 16, 0),
            272);
}

TEST(Fusions, QuantizedTiesZerosAndNans) {
  Random random(3);
  Problem p = rows(Norm::rms, Dtype::f32, {3, 32}, random);
  p.epsilon = 1e-30;
  p.x.fill([](Index i) { return i < 32 ? 1 : i == 70 ? NAN : 0; });
  p.weight.fill({127, 0.5, -0.5, 2.5, -2.5, 0x1.fffffep-2, 126.5, -127});
  for (const Quantized& got : {forward_int8(p), forward_q8_0(p)}) {
    EXPECT_EQ(std::vector<int>(got.values.begin(), got.values.begin() + 8),
              (std::vector<int>{127, 1, -1, 3, -3, 0, 127, -127}));
    EXPECT_EQ(std::count(got.values.begin() + 32, got.values.end(), 0), 64);
    EXPECT_EQ(got.scales[0], 1);
    EXPECT_EQ(got.scales[1], 0);
    EXPECT_TRUE(std::isnan(got.scales[2]));
  }
}

TEST(Fusions, BadArgumentsAreRefused) {
  Random random(4);
  Problem p = rows(Norm::rms, Dtype::f32, {4, 40}, random);
  const Tensor other = random.tensor(Dtype::f32, {5, 40});
  const Tensor residual = other.slice(0, 0, 4);
  const std::string before = p.bits() + other.bits();
  EXPECT_TRUE(
      is_refused([&] { forward_q8_0(p); }, "has width 40, but Q8_0 needs a multiple of 32"));
  EXPECT_TRUE(is_refused([&] { forward_q8_k(p); }, "but Q8_K needs a multiple of 256"));
  EXPECT_TRUE(is_refused([&] { forward_gate(p, other); }, "z has shape [5, 40]"));
  EXPECT_TRUE(is_refused([&] { forward_add(p, AddTypes::f32, other, residual); },
                         "residual has shape [5, 40]"));
  EXPECT_TRUE(is_refused([&] { forward_add(p, AddTypes::f32, residual, p.y); }, "sum overlaps y"));
  EXPECT_TRUE(is_refused([&] { forward_add(p, AddTypes::f32, residual, other.slice(0, 1, 4)); },
                         "sum overlaps residual"));
  p.alpha = NAN;
  EXPECT_TRUE(is_refused([&] { forward_add(p, AddTypes::f32, residual, residual); }, "alpha"));
  p.first = p.last = 0;
  EXPECT_TRUE(is_refused([&] { forward_int8(p); }, "needs the last axis"));
  EXPECT_TRUE(p.bits() + other.bits() == before);
}

}  // namespace
}  // namespace test
