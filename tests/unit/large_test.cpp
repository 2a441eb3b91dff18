// Sizes at which sums stall, indices overflow, and stores bypass the cache.
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstring>

#include "support/backends.hpp"
#include "support/generate.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

TEST(Large, OneGroupOfFortyMillion) {
  constexpr Index count = 40000000;
  Random random(1);
  Problem p;
  p.x = Tensor(Dtype::f32, {count});
  p.y = Tensor(Dtype::f32, {count});
  float* const x = p.x.view<float>().data();
  Exact sum = 0;
  Exact squares = 0;
  for (Index i = 0; i < count; ++i) {
    x[i] = static_cast<float>(random.below(1 << 24)) * 0x1p-24F;
    sum += x[i];
    squares += Exact{x[i]} * x[i];
  }
  forward(p);
  const auto mean = static_cast<double>(sum / count);
  const double rstd = 1 / std::sqrt(static_cast<double>(squares / count) - mean * mean + p.epsilon);
  const float* const y = p.y.view<float>().data();
  Index wrong = 0;
  for (Index i = 0; i < count; ++i) wrong += std::abs(y[i] - (x[i] - mean) * rstd) <= 2e-6 ? 0 : 1;
  EXPECT_EQ(wrong, 0);
}

// Each part is below the size from which outputs are streamed.
TEST(Large, StreamedRowsHaveTheBitsOfCachedOnes) {
  Random random(2);
  for (const auto& [dtype, width] : {std::pair(Dtype::f32, 1001), std::pair(Dtype::bf16, 777),
                                     std::pair(Dtype::f64, 24), std::pair(Dtype::f32, 2064)}) {
    const Problem part = rows(Norm::layer, dtype, {67, width}, random);
    run(part);
    Problem whole = part;
    const Index copies = (Index{40} << 20) / (part.x.size() * bytes_of(dtype));
    for (Tensor* input : {&whole.x, &whole.dy}) {
      input->shape = {copies, 67, width};
      input->strides = {0, width, 1};
    }
    whole.y = whole.x.like(dtype);
    whole.dx = whole.x.like(dtype);
    whole.mean = whole.rstd = Tensor();
    run(whole);
    for (Index copy = 0; copy < copies; ++copy) {
      const Index bytes = part.x.size() * bytes_of(dtype);
      ASSERT_EQ(std::memcmp(whole.y.slice(0, copy, 1).data, part.y.data, bytes), 0);
      ASSERT_EQ(std::memcmp(whole.dx.slice(0, copy, 1).data, part.dx.data, bytes), 0);
    }
  }
}

#if NORMKIT_LAST_TARGET > 128
// A CPU whose caches hold nothing, some or all takes other loops.
std::string bits_with_caches(const Problem& p, bool is_in_place, nk::detail::Caches caches) {
  with_caches(caches, [&] {
    forward(p);
    Problem back = p;
    if (is_in_place) back.dy = p.dx.fill(p.dy.values());
    backward(back);
  });
  std::string bits = p.bits();
  for (const Tensor& output : {p.y, p.dx}) output.fill([](Index) { return 77; });
  return bits;
}

// With outputs that start anywhere in a cache line, and at times a backward in place.
testing::AssertionResult ignores_caches(Problem p, Random& random) {
  p.reads_statistics = random.one_in(2);
  for (Tensor* output : {&p.y, &p.dx}) *output = output->placed(random.pick({0, 0, 3, 16}));
  const bool is_in_place = p.dy.dtype == p.dx.dtype && random.one_in(3);
  const auto first = static_cast<std::uint8_t>(random.pick({32, 48}));
  const std::string bits = bits_with_caches(p, is_in_place, {0, 255, 65535, 1 << 30});
  if (bits == bits_with_caches(p, is_in_place, {1, first, 1, 1}) &&
      bits == bits_with_caches(p, is_in_place, {1, 48, 256, 1 << 30}) &&
      bits == bits_with_caches(p, is_in_place, {0, first, 1024, 1 << 30}))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << p.describe();
}

TEST(Large, CachesChangeNoBitOfRows) {
  Random random(setting("NORMKIT_TEST_SEED", 1));
  for (const Norm norm : both_norms) {
    for (const Types& types : all_types) {
      for (const Index width : {24, 128, 288, 1001, 2064, 4112}) {
        const Index count = nk::detail::tuning::cached_elements / width + 1 + random.below(4);
        Problem p = rows(norm, types, {count, width}, random);
        for (const auto& [mean, spread] : {std::pair(100.0, 1.0), {7, 0}})
          random.fill(p.x.slice(0, random.below(count), 1), mean, spread);
        if (random.one_in(4)) p.dy.slice(0, random.below(count), 1).slice(1, 3, 1).fill({INFINITY});
        if (random.one_in(4)) p.x.strides[0] = 0;
        ASSERT_TRUE(ignores_caches(p, random));
      }
    }
  }
}

// With a roomy L1, such a row joins the parameters' gradients before its sums can be refused. Its
// dy is huge in one column alone, so that the others show the order of their terms.
TEST(Large, CachesChangeNoBitOfRowsWhoseTermsComeEarly) {
  Random random(setting("NORMKIT_TEST_SEED", 1));
  for (const Norm norm : both_norms) {
    for (const auto& [dtype, width, huge] : {std::tuple(Dtype::f32, 1600, 1e37),
                                             {Dtype::f32, 2048, INFINITY},
                                             {Dtype::f64, 1024, 1e306}}) {
      for (const Index count : {2, 31, 63, 200}) {
        for (int turn = 0; turn < 6; ++turn) {
          Problem p = rows(norm, dtype, {count, width}, random);
          p.reads_statistics = random.one_in(2);
          random.fill(p.x.slice(0, random.below(count), 1), random.pick({0, 100}), 1);
          for (int k = 0; k < turn; ++k)
            p.dy.slice(0, random.below(count), 1).slice(1, 3, 1).fill({huge});
          for (Tensor* tensor : {&p.x, &p.dy, &p.dx})
            *tensor = tensor->placed(0).fill(tensor->values());
          for (const bool is_in_place : {false, true}) {
            ASSERT_TRUE(bits_with_caches(p, is_in_place, {0, 255, 65535, 1 << 30}) ==
                        bits_with_caches(p, is_in_place, {1, 48, 1024, 1 << 30}))
                << p.describe();
          }
        }
      }
    }
  }
}

// With a roomy L1, these go in batches, which find their pivots together.
TEST(Large, CachesChangeNoBitOfNearlyNarrowRows) {
  Random random(setting("NORMKIT_TEST_SEED", 1));
  for (const Norm norm : both_norms) {
    for (const Types& types : all_types) {
      for (const Index width : {256, 385, 512, 1023}) {
        const Index count = nk::detail::tuning::cached_elements / width + 1 + random.below(16);
        Problem p = rows(norm, types, {count, width}, random);
        random.fill(p.x.slice(0, 3, count / 2), 10, 1);
        p.x.slice(0, random.below(count), 1).slice(1, 9, 1).fill({NAN});
        ASSERT_TRUE(ignores_caches(p, random));
      }
    }
  }
}

// The outputs start at each place in a cache line, and nothing around or between their lines
// changes.
testing::AssertionResult streams_anywhere(Problem p, const Shape& strides, Index span) {
  const std::string cached = bits_with_caches(p, false, {0, 255, 65535, 1 << 30});
  for (const Index offset : {0, 2, 4, 8, 12}) {
    std::vector<Tensor> rooms;
    for (Tensor* output : {&p.y, &p.dx}) {
      rooms.push_back(Tensor(p.x.dtype, {span + 32}).placed(0).fill([](Index) { return 77; }));
      *output = rooms.back().slice(0, offset, span);
      output->shape = p.x.shape, output->strides = strides;
    }
    const std::string before = rooms[0].bits();
    if (bits_with_caches(p, false, {1, 48, 1, 1}) != cached || rooms[0].bits() != before ||
        rooms[1].bits() != before)
      return testing::AssertionFailure() << "at " << offset << ": " << p.describe();
  }
  return testing::AssertionSuccess();
}

TEST(Large, RowsStreamFromAnyAddress) {
  Random random(6);
  for (const Norm norm : both_norms) {
    for (const Dtype dtype : {Dtype::f32, Dtype::f64}) {
      for (const auto& [width, pitch] : {std::pair<Index, Index>(32, 32),
                                         {64, 64},
                                         {64, 68},
                                         {96, 96},
                                         {128, 128},
                                         {160, 160},
                                         {384, 384},
                                         {600, 600},
                                         {768, 768},
                                         {768, 772}}) {
        const Index count = nk::detail::tuning::cached_elements / width + 3;
        const Problem p = rows(norm, dtype, {count, width}, random);
        random.fill(p.x.slice(0, 9, 1), 50);        // measured around a pivot
        random.fill(p.x.slice(0, 20, 1), 0, 1e30);  // takes the second attempt
        ASSERT_TRUE(streams_anywhere(p, {pitch, 1}, count * pitch));
      }
    }
  }
}

TEST(Large, ImagesStreamFromAnyAddress) {
  Random random(7);
  for (const auto& [axis, lines, lanes] : {std::array<Index, 3>{1, 1024, 64},
                                           {1, 256, 256},
                                           {1, 64, 1024},
                                           {1, 176, 400},
                                           {-1, 830, 80},
                                           {-1, 700, 96},
                                           {-1, 512, 128},
                                           {-1, 210, 320},
                                           {-1, 105, 640}}) {
    const Tensor x = random.tensor(Dtype::f32, {2, lines, lanes});
    ASSERT_TRUE(streams_anywhere(grouped(x, int(axis), 8, random), x.strides, x.size()));
  }
}

// A forward starts each sample with a short strip, which aligns the others.
TEST(Large, NormsOverChannelsStreamFromAnyAddress) {
  Random random(8);
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f64}) {
    for (const Index positions : {800, 1024}) {
      Problem p;
      p.types = dtype, p.first = p.last = 1;
      p = with_tensors(p, random.tensor(dtype, {2, 84, positions}), random);
      random.fill(p.x.slice(2, 3, 1), 50);
      ASSERT_TRUE(streams_anywhere(p, p.x.strides, p.x.size()));
    }
  }
}

// They decide which heads or tokens make a forward's rows.
TEST(Large, CachesChangeNoBitOfHeads) {
  Random random(2);
  for (const Index heads : {8, 16, 32}) {
    const Index tokens = nk::detail::tuning::cached_elements / heads / 64 + 3;
    Problem p = rows(Norm::rms, Dtype::f32, {tokens, heads, 64}, random);
    p.x = random.tensor(Dtype::f32, {tokens, 3 * heads, 64}).slice(1, 0, heads);
    ASSERT_TRUE(ignores_caches(p, random));
    forward(p);
    const std::string whole = p.y.bits();
    p.y.fill({7}), p.shares = 2;
    for (const int third_level : {1, 1 << 30})
      with_caches({1, 48, 1024, third_level}, [&] { forward(p), ++p.share; });
    EXPECT_TRUE(p.y.bits() == whole) << "in shares: " << p.describe();
  }
}

// They stream only where every head of y starts at a multiple of 16 bytes.
TEST(Large, HeadsStreamWithAnyStrides) {
  Random random(2);
  for (const Dtype dtype : {Dtype::f32, Dtype::f64}) {
    for (const auto& [token, head] :
         {std::pair<Index, Index>(1280, 64), {1284, 64}, {1281, 64}, {1344, 65}}) {
      Problem p = rows(Norm::rms, dtype, {103, 20, 64}, random);
      p.x = random.tensor(dtype, {103, 24, 64}).slice(1, 0, 20);
      EXPECT_TRUE(streams_anywhere(p, {token, head, 1}, 103 * token));
    }
  }
}

// A batch may end inside a token, where a doubt must not have its first heads written again.
TEST(Large, HeadsFromMemoryHaveTheBitsOfACopyInPlace) {
  Random random(2);
  for (const Norm norm : both_norms) {
    for (const Index heads : {8, 12, 20, 32, 40, 128, 129}) {
      const Index tokens = nk::detail::tuning::cached_elements / heads / 64 + 3;
      Problem p = rows(norm, random.pick({Dtype::f32, Dtype::bf16}), {tokens, heads, 64}, random);
      for (const Index token : {Index{1}, random.below(tokens), tokens - 1})
        fill_as(Kind::huge, p.x.slice(0, token, 1).slice(1, heads - 1 - random.below(4), 1),
                random);
      forward(p);
      const auto results = [&] { return p.y.bits() + p.mean.bits() + p.rstd.bits(); };
      const std::string apart = results();
      const Tensor qkv = random.tensor(p.x.dtype, {tokens, heads + 8, 64});
      const std::string rest = qkv.slice(1, heads, 8).bits();
      p.y = p.x = qkv.slice(1, 0, heads).fill(p.x.values());
      p.mean.fill({7}), p.rstd.fill({7});
      with_caches({1, 48, 1, 1}, [&] { forward(p); });
      ASSERT_TRUE(results() == apart && qkv.slice(1, heads, 8).bits() == rest) << p.describe();
    }
  }
}

TEST(Large, CachesChangeNoBitOfImages) {
  Random random(setting("NORMKIT_TEST_SEED", 1));
  for (int turn = 0; turn < 60; ++turn) {
    const Index groups = random.pick({4, 8, 32}), channels = groups * (2 + random.below(48));
    const Index positions =
        nk::detail::tuning::cached_elements / channels / 2 + 1 + random.below(32);
    const int axis = random.pick({1, -1, -1});
    const Shape shape = axis == 1 ? Shape{2, channels, positions} : Shape{2, positions, channels};
    const Tensor x = random.tensor(random.pick({Dtype::f32, Dtype::bf16}), shape);
    Problem over_channels;
    over_channels.types = x.dtype, over_channels.first = over_channels.last = 1;
    ASSERT_TRUE(ignores_caches(axis == 1 && random.one_in(2)
                                   ? with_tensors(over_channels, x, random)
                                   : grouped(x, axis, groups, random),
                               random));
  }
}
#endif

// Strips stream only their whole cache lines, wherever a line of channels starts and ends.
TEST(Large, StreamedImagesHaveTheBitsOfCachedOnes) {
  Random random(5);
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16}) {
    for (const auto& [channels, shift] : {std::pair(320, 0), {320, 5}, {112, 0}, {336, 16}}) {
      const Problem part = grouped(random.tensor(dtype, {1, 150, channels}), -1, 8, random);
      run(part);
      Problem whole = part;
      const Index size = part.x.size(), copies = (Index{40} << 20) / (size * bytes_of(dtype));
      for (Tensor* input : {&whole.x, &whole.dy}) input->shape[0] = copies, input->strides[0] = 0;
      for (Tensor* output : {&whole.y, &whole.dx}) {
        const Tensor room(dtype, {copies * size + 64});
        const auto to_line = Index(-reinterpret_cast<std::uintptr_t>(room.data) % 64);
        *output = room.slice(0, to_line / bytes_of(dtype) + shift, copies * size);
        output->shape = whole.x.shape, output->strides = {size, channels, 1};
      }
      whole.mean = whole.rstd = Tensor();
      run(whole);
      for (Index copy = 0; copy < copies; ++copy) {
        const Index bytes = size * bytes_of(dtype);
        ASSERT_EQ(std::memcmp(whole.y.slice(0, copy, 1).data, part.y.data, bytes), 0);
        ASSERT_EQ(std::memcmp(whole.dx.slice(0, copy, 1).data, part.dx.data, bytes), 0);
      }
    }
  }
}

// An output that starts inside a cache line moves the partial sums of the gradients with it.
TEST(Large, StreamedGradientsDoNotDependOnTheAddress) {
  Random random(4);
  for (const Types& types : {Types(Dtype::f32), Types{Dtype::bf16, Dtype::f32, Dtype::bf16}}) {
    Problem p = rows(Norm::layer, types, {67, 288}, random);
    const Index copies = (Index{32} << 20) / (p.x.size() * bytes_of(types.x));
    for (Tensor* input : {&p.x, &p.dy})
      input->shape = {copies, 67, 288}, input->strides = {0, 288, 1};
    const Tensor room(types.x, {p.x.size() + 64});
    std::string first;
    for (const Index shift : {0, 3, 15, 31}) {
      p.dx = room.slice(0, shift, p.x.size());
      p.dx.shape = p.x.shape, p.dx.strides = {Index{67} * 288, 288, 1};
      backward(p);
      const std::string bits =
          p.dweight.bits() + p.dbias.bits() + p.dx.slice(0, copies - 1, 1).bits();
      if (shift == 0) first = bits;
      ASSERT_TRUE(bits == first) << shift;
    }
  }
}

// Such rows are written in panels, which a doubtful row or the last may cut short.
TEST(Large, WideRowsHaveTheBitsOfSingleOnes) {
  Random random(3);
  for (const Norm norm : both_norms) {
    for (const auto& shape : std::vector<std::array<Index, 2>>{{1501, 3072},
                                                               {1502, 3599},
                                                               {1504, 4112},
                                                               {4, 2560},
                                                               {7, 2577},
                                                               {9, 4112},
                                                               {55, 3599}}) {
      const Index count = shape[0], width = shape[1], pitch = (width + 47) / 32 * 32;
      Problem all;
      all.norm = norm;
      const Problem seven = rows(norm, Dtype::f32, {7, width}, random);
      for (Index k = 0; k < 7; ++k) {
        Problem one;
        one.norm = norm, one.weight = seven.weight, one.bias = seven.bias;
        one.x = seven.x.slice(0, k, 1), one.y = seven.y.slice(0, k, 1);
        forward(one);
      }
      const auto padded = [&] {
        return Tensor(Dtype::f32, {count, pitch}).slice(1, width % 13, width);
      };
      all.x = padded(), all.y = width == 4112 ? all.x : padded();
      all.weight = seven.weight, all.bias = seven.bias;
      const auto row_of = [](const Tensor& tensor, Index k) { return tensor.slice(0, k, 1).data; };
      const auto is_nan = [](Index k) { return k % 101 == 5; };
      for (Index k = 0; k < count; ++k) {
        std::memcpy(row_of(all.x, k), row_of(seven.x, k % 7), width * sizeof(float));
        if (is_nan(k)) all.x.slice(0, k, 1).slice(1, 9, 1).fill({NAN});
      }
      forward(all);
      for (Index k = 0; k < count; ++k) {
        ASSERT_TRUE(is_nan(k) ? std::isnan(all.y.slice(0, k, 1).values()[0])
                              : std::memcmp(row_of(all.y, k), row_of(seven.y, k % 7),
                                            width * sizeof(float)) == 0)
            << "row " << k << " of " << all.describe();
      }
    }
  }
}

// Address space whose pages cost nothing until they are written.
Tensor sparse(Dtype dtype, const Shape& shape, const Shape& strides, Index elements) {
  const Index bytes = elements * bytes_of(dtype);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  Tensor tensor(dtype, {1});
  tensor.shape = shape;
  tensor.strides = strides;
  tensor.data = static_cast<char*>(memory);
  tensor.owner.reset(memory, [bytes](void* mapped) { munmap(mapped, bytes); });
  return tensor;
}

TEST(Large, StridesPast32Bits) {
  constexpr Index far = (Index{1} << 32) + 5;
  Random random(3);
  for (const Shape& strides : {Shape{far, 1}, Shape{1, far}, Shape{2, far}}) {
    Problem p = rows(Norm::layer, Dtype::f16, {4, 4}, random);
    for (Tensor* tensor : {&p.x, &p.y, &p.dx})
      *tensor = random.fill(sparse(Dtype::f16, {4, 4}, strides, 4 * far));
    ASSERT_TRUE(is_accurate(p));
  }
}

TEST(Large, MoreThan2To31Elements) {
  constexpr Index count = 4194305;
  constexpr Index width = 512;
  Random random(4);
  const Problem alone = rows(Norm::layer, Dtype::f16, {1, width}, random);
  forward(alone);
  Problem p = alone;
  p.mean = p.rstd = Tensor();
  p.x = sparse(Dtype::f16, {count, width}, {width, 1}, count * width);
  p.y = sparse(Dtype::f16, {count, width}, {width, 1}, count * width);
  // All of y but its last rows shares one piece of memory, which spares the machine 4 GiB.
  constexpr Index piece = Index{1} << 22;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  ASSERT_EQ(ftruncate(fileno(file.get()), piece), 0);
  for (Index at = 0; at + 2 * piece < 2 * count * width; at += piece) {
    ASSERT_NE(mmap(p.y.data + at, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                   fileno(file.get()), 0),
              MAP_FAILED);
  }
  p.x.slice(0, count - 1, 1).fill(alone.x.values());
  forward(p);
  EXPECT_TRUE(p.y.slice(0, count - 1, 1).bits() == alone.y.bits());
  EXPECT_TRUE(is_near(p.y.slice(0, count - 2, 1), p.bias.values(), 0));
}

}  // namespace
}  // namespace test
