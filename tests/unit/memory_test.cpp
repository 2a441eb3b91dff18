// Only the given memory, and no surprises.
#include <sys/mman.h>
#include <unistd.h>

#include <cfenv>
#include <cstring>

#include "support/allocations.hpp"
#include "support/backends.hpp"
#include "support/generate.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

// Moves a dense tensor so that it ends at an unreadable page, or begins after one.
void fence_in(Tensor& tensor, bool at_end) {
  if (!tensor) return;
  const Index page = sysconf(_SC_PAGESIZE);
  const Index bytes = tensor.size() * bytes_of(tensor.dtype);
  const Index room = (bytes + page - 1) / page * page;
  auto* const start = static_cast<char*>(
      mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_NE(start, MAP_FAILED);
  ASSERT_EQ(mprotect(start + page, room, PROT_READ | PROT_WRITE), 0);
  char* const data = start + page + (at_end ? room - bytes : 0);
  std::memcpy(data, tensor.data, bytes);
  tensor.data = data;
  tensor.owner.reset(start, [=](void* memory) { munmap(memory, room + 2 * page); });
}

TEST(Memory, TensorsBetweenUnreadablePages) {
  Random random(1);
  for (const Dtype dtype : all_dtypes) {
    for (Index tail = 1; tail <= 33; ++tail) {
      // Short rows, long rows, one row, columns, and both layouts of GroupNorm.
      const std::tuple<Norm, int, Shape> layouts[] = {
          {Norm::layer, -1, {3, tail}},   {Norm::rms, -1, {2, 256 + tail}},
          {Norm::layer, -1, {1, tail}},   {Norm::layer, 0, {3, tail}},
          {Norm::group, 1, {1, 2, tail}}, {Norm::group, -1, {1, 2, 2 * tail}}};
      for (const auto& [norm, axis, shape] : layouts) {
        Problem p;
        p.norm = norm;
        p.types = dtype;
        p.first = p.last = axis;
        p.channel_groups = axis == 1 ? 1 : 2;
        p.reads_statistics = true;
        p = with_tensors(p, random.tensor(dtype, shape, tail % 2 == 0 ? 0 : 9), random);
        for (const bool at_end : {false, true}) {
          for (Tensor* tensor : {&p.x, &p.weight, &p.bias, &p.y, &p.mean, &p.rstd, &p.dy, &p.dx,
                                 &p.dweight, &p.dbias}) {
            fence_in(*tensor, at_end);
          }
          ASSERT_TRUE(is_accurate(p));
        }
      }
    }
  }
}

TEST(Memory, AddressesChangeNoBitAndGapsStayUntouched) {
  Random random(2);
  for (const Dtype dtype : all_dtypes) {
    for (const Index width : {45, 256, 530, 2100, 2136}) {
      const Problem aligned = rows(Norm::layer, dtype, {3, width}, random);
      run(aligned);
      for (Index shift = 0; shift < 33; ++shift) {
        Problem p = aligned;
        const Tensor y = Tensor::of(dtype, {3, width + 40}, {7});
        const Tensor dx = y.copy();
        p.x = y.copy().slice(1, 32 - shift, width).fill(aligned.x.values());
        p.y = y.slice(1, shift, width);
        p.dx = dx.slice(1, shift, width);
        p.dweight = p.dweight.like(dtype);
        run(p);
        ASSERT_TRUE(p.bits() == aligned.bits()) << p.describe();
        for (const Tensor& output : {p.y, p.dx}) output.fill({7});
        ASSERT_TRUE(is_near(y, {7}, 0) && is_near(dx, {7}, 0));
      }
    }
  }
}

TEST(Memory, AddressesChangeNoGradientOfChannelsThatAreCopied) {
  Random random(7);
  const Shape shape{2, 100, 288};
  Problem p = grouped(random.tensor(Dtype::f32, shape), -1, 32, random);
  p.x = random.fill(Tensor(Dtype::f32, shape, {57600, 576, 1}));
  p.dy = random.fill(Tensor(Dtype::f32, shape, {28800, 1, 100}));
  p.added_gradient = p.dy;
  p.dresidual = Tensor(Dtype::f32, shape, p.dy.strides);
  const Tensor dx(Dtype::f32, {2, 100, 304});
  std::string first;
  for (Index shift = 0; shift < 16; ++shift) {
    p.dx = dx.slice(2, shift, 288);
    run(p);
    if (shift == 0) first = p.bits();
    ASSERT_TRUE(p.bits() == first) << shift;
  }
}

TEST(NoSurprises, ForwardAllocatesNothing) {
  for (std::uint64_t seed = 1; seed <= 200; ++seed) {
    Random random(seed);
    const Problem p = random_problem(random);
    const AllocationCount count;
    forward(p);
    ASSERT_EQ(count.calls(), 0) << p.describe();
  }
}

TEST(NoSurprises, BackwardScratchFollowsTheWidthAlone) {
  Random random(3);
  const auto bytes_for = [&](Index count) {
    const Problem p = rows(Norm::layer, Dtype::f32, {count, 100}, random);
    const AllocationCount allocated;
    backward(p);
    return allocated.bytes();
  };
  EXPECT_EQ(bytes_for(1), 0);
  EXPECT_EQ(bytes_for(32), 0);
  EXPECT_GT(bytes_for(1000), 0);
  EXPECT_EQ(bytes_for(20000), bytes_for(1000));
}

TEST(NoSurprises, BackwardScratchFollowsTheParametersNotTheGroup) {
  Random random(6);
  Problem image;
  image.norm = Norm::group;
  image.first = image.last = 1;
  image.channel_groups = 32;
  for (const Problem& p :
       {with_tensors(image, random.tensor(Dtype::f32, {2, 32, 128, 128}), random),
        rows(Norm::scale, Dtype::f32, {1, 1 << 20}, random)}) {
    const AllocationCount allocated;
    backward(p);
    EXPECT_LT(allocated.bytes(), 4096) << p.describe();
  }
}

TEST(NoSurprises, FailedAllocationLeavesTheOutputsUntouched) {
  Random random(4);
  const Problem p = rows(Norm::layer, Dtype::f32, {50, 100}, random);
  const std::string before = p.bits();
  fail_next_allocation();
  EXPECT_THROW(backward(p), std::bad_alloc);
  EXPECT_TRUE(p.bits() == before);
}

TEST(NoSurprises, FloatingPointModesStayAsTheyAre) {
  Random random(5);
  const Problem p = rows(Norm::layer, Dtype::f16, {50, 100}, random);
  std::fesetround(FE_UPWARD);
  run(p);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_UPWARD);
  const volatile float subnormal = 1e-40F;
  EXPECT_GT(subnormal * 0.5F, 0);
}

}  // namespace
}  // namespace test
