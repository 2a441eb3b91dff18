// The C interface gives the bits and the messages of C++.
#include <normkit/c.h>

#include <normkit/normkit.hpp>

#include "support/allocations.hpp"
#include "support/generate.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

normkit_tensor in_c(const Tensor& tensor) {
  const normkit_dtype dtype = tensor.dtype == Dtype::f32   ? NORMKIT_F32
                              : tensor.dtype == Dtype::f16 ? NORMKIT_F16
                                                           : NORMKIT_BF16;
  normkit_tensor result{tensor.data, dtype, static_cast<int>(tensor.shape.size()), {}, {}};
  std::copy(tensor.shape.begin(), tensor.shape.end(), result.extents);
  std::copy(tensor.strides.begin(), tensor.strides.end(), result.strides);
  return result;
}

float* floats(const Tensor& tensor) { return static_cast<float*>(static_cast<void*>(tensor.data)); }

template <class Args> Args shared_fields(const Problem& p) {
  Args args{};
  args.norm = static_cast<normkit_norm>(p.norm), args.epsilon = p.epsilon;
  args.x = in_c(p.x), args.weight = in_c(p.weight);
  const auto rank = static_cast<int>(p.x.shape.size());
  args.first_axis = p.axis(p.first) - rank;
  if (p.norm == Norm::group) args.groups = p.channel_groups;
  if (p.norm != Norm::group) args.last_axis = p.axis(p.last) - rank;
  args.round_before_weight = p.round_before_weight, args.one_plus_weight = p.one_plus_weight;
  return args;
}

normkit_forward_args forward_args(const Problem& p) {
  auto args = shared_fields<normkit_forward_args>(p);
  args.bias = in_c(p.bias), args.y = in_c(p.y);
  args.mean = floats(p.mean), args.rstd = floats(p.rstd);
  return args;
}

normkit_backward_args backward_args(const Problem& p) {
  auto args = shared_fields<normkit_backward_args>(p);
  args.dy = in_c(p.dy), args.dx = in_c(p.dx), args.dweight = in_c(p.dweight),
  args.dbias = in_c(p.dbias);
  if (p.reads_statistics) args.mean = floats(p.mean), args.rstd = floats(p.rstd);
  args.accumulate_parameters = p.accumulate;
  args.add_gradient = in_c(p.added_gradient), args.dresidual = in_c(p.dresidual),
  args.alpha = p.alpha;
  return args;
}

void reset_outputs(const Problem& p) {
  for (const Tensor& output : {p.y, p.mean, p.rstd, p.dx, p.dweight, p.dbias, p.dresidual})
    output.fill({7});
}

// In C, strides that are all zero spell a dense tensor.
bool can_be_spelt(const Problem& p) {
  bool can = p.types.x != Dtype::f64;
  for (const Tensor& input : {p.x, p.dy, p.weight, p.bias, p.added_gradient})
    can = can && (input.size() <= 1 || input.strides != Shape(input.shape.size(), 0));
  return can;
}

testing::AssertionResult agrees_with_cpp(const Problem& p, const normkit_pool& pool = {}) {
  reset_outputs(p);
  run(p);
  const std::string wanted = p.bits();
  reset_outputs(p);
  auto there = forward_args(p);
  auto back = backward_args(p);
  there.pool = back.pool = pool;
  if (normkit_forward(&there) != NORMKIT_OK || normkit_backward(&back) != NORMKIT_OK)
    return testing::AssertionFailure() << normkit_last_error() << "\n" << p.describe();
  return p.bits() == wanted ? testing::AssertionSuccess()
                            : testing::AssertionFailure() << p.describe();
}

TEST(C, RandomProblemsHaveTheBitsOfCpp) {
  const Index cases = setting("NORMKIT_TEST_CASES", 1000);
  Index compared = 0;
  for (Index seed = 1; seed <= cases; ++seed) {
    Random random(seed);
    const Problem p = random_problem(random);
    if (!can_be_spelt(p)) continue;
    ASSERT_TRUE(agrees_with_cpp(p)) << "seed " << seed;
    ++compared;
  }
  EXPECT_GT(compared, cases / 2);
}

TEST(C, DenseCallsAndPoolsHaveTheBitsOfCpp) {
  Random random(1);
  int pooled = 0;
  const auto run_backwards = [](void* calls, std::size_t count, normkit_task task,
                                const void* work) {
    ++*static_cast<int*>(calls);
    while (count > 0) task(work, --count);
  };
  for (const Types& types : all_types) {
    if (types.x == Dtype::f64) continue;
    for (const Norm norm : {Norm::layer, Norm::rms, Norm::scale}) {
      for (const Shape& shape : {Shape{1, 2048}, Shape{9, 72}, Shape{40, 72}, Shape{300, 520}}) {
        Problem p = rows(norm, types, shape, random);
        if (shape[0] > 1) fill_as(Kind::huge, p.x.slice(0, 3, 1), random);
        p.reads_statistics = random.one_in(2);
        ASSERT_TRUE(agrees_with_cpp(p, {run_backwards, &pooled, 1}));
      }
    }
  }
  EXPECT_GT(pooled, 0);
}

// Without a typed kernel, RMSNorm's dx comes from LayerNorm's formulas.
TEST(C, ZerosKeepTheSignsOfCpp) {
  Random random(5);
  for (const bool saved : {false, true}) {
    Problem p = rows(Norm::rms, Dtype::f16, {5, 48}, random);
    p.reads_statistics = saved;
    p.x.fill({-0.0L, 0, 1}), p.dy.fill({-0.0L, 0, 1, -2});
    EXPECT_TRUE(agrees_with_cpp(p));
  }
}

// Its strides are not all zero, though that of the vector which it stands for is.
TEST(C, OneRowMayRepeatOneValue) {
  Random random(3);
  Problem p = rows(Norm::layer, Dtype::f32, {3, 40}, random);
  p.weight = Tensor(Dtype::f32, {1, 40}, {40, 0}).fill({2});
  p.dweight = p.weight.like(Dtype::f32);
  EXPECT_TRUE(agrees_with_cpp(p));
}

// C takes a parameter of one row as a vector. A doubtful row shows how its gradient is summed.
TEST(C, OneRowHasTheGradientOfCpp) {
  Random random(6);
  Problem p = rows(Norm::layer, Dtype::f32, {12, 40}, random);
  p.weight = random.tensor(Dtype::f32, {1, 40}), p.dweight = p.weight.like(Dtype::f32);
  fill_as(Kind::huge, p.x.slice(0, 3, 1), random);
  EXPECT_TRUE(agrees_with_cpp(p));
}

// Only C++ folds a line's terms in registers, and must keep their order.
TEST(C, ChannelsFirstHaveTheGradientsOfCpp) {
  Random random(7);
  for (const Norm norm : both_norms) {
    for (const Index positions : {24, 49, 128, 200}) {
      Problem p;
      p.norm = norm, p.first = p.last = 1, p.epsilon = 0;
      EXPECT_TRUE(
          agrees_with_cpp(with_tensors(p, random.tensor(Dtype::f32, {2, 70, positions}), random)));
    }
  }
}

// C++ widens these tensors before its kernels see them, and C does not.
TEST(C, TransposedHalvesHaveTheGradientsOfCpp) {
  Random random(2);
  for (const Shape& shape : {Shape{3, 2000}, Shape{20, 700}, Shape{70, 300}}) {
    const Problem p = rows(Norm::layer, {Dtype::bf16, Dtype::f32, Dtype::bf16}, shape, random);
    ASSERT_TRUE(agrees_with_cpp(transposed(p)));
    ASSERT_TRUE(agrees_with_cpp(transposed(p, {&Problem::dy})));
  }
  for (const Shape& shape : {Shape{2, 700, 9}, Shape{2, 300, 50}}) {
    Problem p;
    p.types = {Dtype::bf16, Dtype::f32, Dtype::bf16}, p.first = p.last = 1;
    p = with_tensors(p, random.tensor(Dtype::bf16, shape), random);
    ASSERT_TRUE(agrees_with_cpp(p));
    p.weight = random.tensor(Dtype::f32, {2, 1, shape[2]}), p.dweight = p.weight.like(Dtype::f32);
    ASSERT_TRUE(agrees_with_cpp(p));
  }
}

// Runs each share on its own, and checks that together they give what C++ gave.
template <class Call> void expect_same(normkit_forward_args args,
                                       const std::vector<Tensor>& outputs, const Call& in_cpp) {
  const auto bytes_after = [&](const auto& call) {
    for (const Tensor& output : outputs) output.fill({7});
    call();
    std::string all;
    for (const Tensor& output : outputs) all += output.bits();
    return all;
  };
  const std::string wanted = bytes_after(in_cpp);
  for (const int shares : {0, 3}) {
    const std::string got = bytes_after([&] {
      for (args.ith = 0, args.nth = shares; args.ith < std::max(shares, 1); ++args.ith)
        EXPECT_EQ(normkit_forward(&args), NORMKIT_OK) << normkit_last_error();
    });
    EXPECT_TRUE(got == wanted) << shares << " shares";
  }
}

normkit_forward_args as_matrices(const Problem& p) {
  normkit_forward_args args = forward_args(p);
  args.first_axis = args.last_axis = 0, args.mean = args.rstd = nullptr;
  for (normkit_tensor* row : {&args.weight, &args.bias}) {
    if (row->data != nullptr) *row = normkit_rows(row->dtype, row->data, 1, row->extents[0]);
  }
  return args;
}

TEST(C, PlainMatricesHaveTheBitsOfCpp) {
  Random random(4);
  for (const Types& types : all_types) {
    if (types.x == Dtype::f64) continue;
    for (const Norm norm : {Norm::layer, Norm::rms}) {
      for (const Shape& shape : {Shape{1, 2048}, Shape{1, 5}, Shape{40, 72}, Shape{7, 520}}) {
        for (const int convention : {0, 1, 2}) {
          Problem p = rows(norm, types, shape, random);
          p.round_before_weight = convention == 1, p.one_plus_weight = convention == 2;
          if (random.one_in(2)) fill_as(Kind::huge, p.x.slice(0, shape[0] / 2, 1), random);
          SCOPED_TRACE(p.describe());
          expect_same(as_matrices(p), {p.y}, [&] { forward(p); });
        }
      }
    }
  }
}

// The second shape leaves L2, and on some CPUs then goes singly instead of in batches.
TEST(C, AddInPlaceAddsOnceAroundADoubtfulRow) {
  Random random(5);
  for (const Shape& shape : {Shape{40, 24}, Shape{4096, 64}}) {
    const Problem p = rows(Norm::rms, Dtype::f32, shape, random);
    p.x.slice(0, 18, 1).slice(1, 0, 1).fill({1e30});
    const Tensor residual = random.tensor(Dtype::f32, p.x.shape), sum = p.x.like(Dtype::f32);
    normkit_add add{in_c(residual), in_c(sum), {}, {}, 0, 0};
    normkit_forward_args args = as_matrices(p);
    args.add = &add;
    ASSERT_EQ(normkit_forward(&args), NORMKIT_OK);
    const std::string apart = p.y.bits() + sum.bits();
    add.sum = add.residual;
    ASSERT_EQ(normkit_forward(&args), NORMKIT_OK);
    EXPECT_TRUE(p.y.bits() + residual.bits() == apart);
  }
}

TEST(C, EachPartOfAnAddCountsOnMatricesToo) {
  Random random(6);
  const Problem p = rows(Norm::rms, Dtype::bf16, {3, 64}, random);
  const Tensor other = random.tensor(Dtype::bf16, p.x.shape), sum = p.x.like(Dtype::bf16);
  const normkit_tensor r = in_c(other), s = in_c(sum);
  for (const normkit_add& add : {normkit_add{r, s, {}, {}, 0, 0},
                                 {r, s, r, {}, 0, 0},
                                 {r, s, {}, r, 0, 0},
                                 {r, s, {}, {}, 2, 0},
                                 {r, s, {}, {}, 0, 1},
                                 {r, {}, {}, {}, 0, 0}}) {
    normkit_forward_args matrices = as_matrices(p);
    matrices.add = &add;
    normkit_forward_args general = matrices;
    general.first_axis = -1;
    expect_same(matrices, {p.y, sum}, [&] { EXPECT_EQ(normkit_forward(&general), NORMKIT_OK); });
  }
}

TEST(C, AStepOnMatricesIsThatOfTheGeneralWay) {
  Random random(7);
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16}) {
    for (const Norm norm : {Norm::rms, Norm::layer}) {
      const Problem p = rows(norm, dtype, {6, 64}, random);
      const Tensor other = random.tensor(dtype, p.x.shape), cos = random.tensor(dtype, {1, 24}),
                   sin = random.tensor(dtype, {1, 24}), all = random.tensor(dtype, {6, 24}),
                   halves = random.tensor(Dtype::f16, {1, 24}),
                   ones = p.weight.like(dtype).fill([](Index) -> Exact { return 1; });
      for (const normkit_step& step : {normkit_step{NORMKIT_PLUS, in_c(other), {}, {}, 0},
                                       {NORMKIT_TIMES, in_c(other), {}, {}, 0},
                                       {NORMKIT_TIMES_SILU, in_c(other), {}, {}, 0},
                                       {0, in_c(other), {}, {}, 0},
                                       {NORMKIT_ROPE, {}, in_c(cos), in_c(sin), 0},
                                       {NORMKIT_ROPE, {}, in_c(cos), in_c(sin), 1},
                                       {NORMKIT_ROPE, {}, in_c(cos), in_c(all), 0},
                                       {NORMKIT_ROPE, {}, in_c(all), in_c(sin), 0},
                                       {NORMKIT_ROPE, {}, in_c(cos), in_c(halves), 0}}) {
        normkit_forward_args matrices = as_matrices(p);
        matrices.steps = &step, matrices.step_count = 1;
        normkit_forward_args general = matrices;
        general.first_axis = -1;
        const auto run_general = [&] { EXPECT_EQ(normkit_forward(&general), NORMKIT_OK); };
        expect_same(matrices, {p.y}, run_general);
        // Without a weight there is no typed kernel.
        matrices.weight.data = ones.data, general.weight = {};
        expect_same(matrices, {p.y}, run_general);
      }
    }
  }
}

// C takes these as if they were narrow.
TEST(C, AWideGateInPlaceHasTheBitsOfCpp) {
  using T = nk::bfloat16;
  Random random(8);
  for (const Shape& shape : {Shape{1, 1025}, Shape{35, 1101}, Shape{40, 4096}}) {
    const Problem p = rows(Norm::rms, Dtype::bf16, shape, random);
    if (shape[0] > 1) fill_as(Kind::huge, p.x.slice(0, 18, 1), random);
    const Tensor z = random.tensor(Dtype::bf16, shape);
    nk::RMSNorm<T>{p.epsilon}(p.x.view<T>(), p.weight.view<T>(), p.y.view<T>(),
                              nk::then(nk::times_silu(z.view<T>())));
    const normkit_step step{NORMKIT_TIMES_SILU, in_c(z), {}, {}, 0};
    normkit_forward_args args = as_matrices(p);
    args.steps = &step, args.step_count = 1, args.y = args.x;
    ASSERT_EQ(normkit_forward(&args), NORMKIT_OK);
    EXPECT_TRUE(p.x.bits() == p.y.bits()) << p.describe();
  }
}

template <class T> void check_fusions(Dtype dtype, const Shape& shape, const Shape& strides) {
  SCOPED_TRACE(name_of(dtype) + text_of(shape) + text_of(strides));
  Random random(2);
  const Tensor x = random.fill(Tensor(dtype, shape, strides)), other = random.tensor(dtype, shape);
  if (shape[0] > 1) fill_as(Kind::huge, x.slice(0, 2, 1), random);
  const Tensor weight = random.tensor(dtype, {shape[1]}),
               table = random.tensor(dtype, {shape[0], 100});
  const Tensor y(dtype, shape), sum(dtype, shape), half_sum(Dtype::f16, shape),
      scales(Dtype::f32, {shape[0]});
  const Tensor bytes(Dtype::f32, shape);  // room for any quantized output
  const auto v = [](const Tensor& tensor) { return tensor.view<T>(); };
  const auto rms = nk::RMSNorm<T>{1e-6}.round_before_weight();
  normkit_forward_args plain{};
  plain.norm = NORMKIT_RMS, plain.epsilon = 1e-6, plain.round_before_weight = 1;
  plain.x = in_c(x), plain.weight = normkit_rows(plain.x.dtype, weight.data, 1, shape[1]),
  plain.y = in_c(y);

  normkit_add add{in_c(other), in_c(sum), {}, {}, 0, 0};
  normkit_forward_args args = plain;
  args.add = &add;
  expect_same(args, {y, sum}, [&] { rms(nk::add(v(x), v(other), v(sum)), v(weight), v(y)); });

  const normkit_step steps[] = {{NORMKIT_PLUS, in_c(other), {}, {}, 0},
                                {NORMKIT_ROPE, {}, in_c(table), in_c(table), 0},
                                {NORMKIT_SILU, {}, {}, {}, 0},
                                {},
                                {NORMKIT_TIMES, plain.weight, {}, {}, 0},
                                {NORMKIT_ROPE, {}, in_c(table), in_c(table), 1},
                                {NORMKIT_TIMES_SILU, in_c(other), {}, {}, 0}};
  const auto rope = nk::rope(v(table), v(table));
  const auto only = [&](int k) {
    normkit_forward_args with_step = plain;
    return with_step.steps = steps + k, with_step.step_count = 1, with_step;
  };
  expect_same(only(0), {y}, [&] { rms(v(x), v(weight), v(y), nk::then(nk::plus(v(other)))); });
  expect_same(only(1), {y}, [&] { rms(v(x), v(weight), v(y), nk::then(rope)); });
  expect_same(only(2), {y}, [&] { rms(v(x), v(weight), v(y), nk::then(nk::silu)); });
  expect_same(only(6), {y},
              [&] { rms(v(x), v(weight), v(y), nk::then(nk::times_silu(v(other)))); });

  args = plain;
  args.y.data = bytes.data, args.y.dtype = NORMKIT_Q8_0;
  const auto room = [&](auto block, Index count) {
    return nk::view_as<decltype(block)>(static_cast<void*>(bytes.data), {count});
  };
  expect_same(args, {bytes}, [&] {
    rms(v(x), v(weight), nk::quantize_q8_0(room(nk::BlockQ8_0{}, x.size() / 32)));
  });
  args.y.dtype = NORMKIT_Q8_K;
  expect_same(args, {bytes}, [&] {
    rms(v(x), v(weight), nk::quantize_q8_k(room(nk::BlockQ8_K{}, x.size() / 256)));
  });
  const auto int8 = nk::quantize_int8(
      nk::view_as<std::int8_t>(static_cast<void*>(bytes.data), shape), scales.view<float>());
  args.y.dtype = NORMKIT_I8, args.scales = floats(scales);
  expect_same(args, {bytes, scales}, [&] { rms(v(x), v(weight), int8); });
  normkit_forward_args unweighted = args;
  unweighted.weight = {};
  expect_same(unweighted, {bytes, scales}, [&] { rms(v(x), nk::none, int8); });

  // Everything at once.
  add = {in_c(other), in_c(half_sum), plain.weight, in_c(other), 0.75, 1};
  args.add = &add, args.steps = steps, args.step_count = std::size(steps);
  expect_same(args, {bytes, scales, half_sum}, [&] {
    rms(nk::add(v(x), v(other), half_sum.view<nk::float16>())
            .bias(v(weight))
            .gate(v(other))
            .alpha(0.75)
            .unrounded(),
        v(weight), int8,
        nk::then(nk::plus(v(other)), rope, nk::silu, nk::times(v(weight)), rope.interleaved(),
                 nk::times_silu(v(other))));
  });
}

TEST(C, FusionsHaveTheBitsOfCpp) {
  for (const auto& [shape, strides] : {std::pair<Shape, Shape>{{1, 2048}, {}},
                                       {{9, 256}, {}},
                                       {{5, 1024}, {}},
                                       {{5, 1280}, {}},
                                       {{9, 512}, {600, 1}},
                                       {{9, 256}, {1, 9}},
                                       {{3, 8448}, {}}}) {
    check_fusions<float>(Dtype::f32, shape, strides);
    check_fusions<nk::bfloat16>(Dtype::bf16, shape, strides);
  }
}

TEST(C, BadInputIsRefusedBeforeAnythingIsWritten) {
  Random random(3);
  const Problem p = rows(Norm::rms, Dtype::f32, {40, 48}, random);  // enough rows to allocate
  const std::string before = p.bits();
  const auto refusal_of = [&](auto spoil) -> std::string {
    for (normkit_forward_args args : {as_matrices(p), forward_args(p)}) {
      spoil(args);
      if (normkit_forward(&args) != NORMKIT_INVALID_ARGUMENT || p.bits() != before)
        return "not refused";
    }
    return normkit_last_error();
  };
#define EXPECT_REFUSAL(change, text)              \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, \
                      refusal_of([&](normkit_forward_args& args) { change; }))
  const normkit_step unknown{77, {}, {}, {}, 0}, empty{NORMKIT_PLUS, {}, {}, {}, 0};
  const normkit_add no_residual{};
  EXPECT_REFUSAL(args.norm = 4, "norm is 4");
  EXPECT_REFUSAL(args.x.dtype = NORMKIT_Q8_0, "x has dtype 4");
  EXPECT_REFUSAL(args.y.dtype = -1, "y has dtype -1");
  EXPECT_REFUSAL(args.y.dtype = 6, "y has dtype 6");
  EXPECT_REFUSAL(args.x = {}, "x has rank 0");
  EXPECT_REFUSAL(args.weight.rank = 9, "weight has rank 9");
  EXPECT_REFUSAL(args.x.extents[0] = -1, "negative extent");
  EXPECT_REFUSAL(args.y.data = nullptr, "y is a null pointer");
  EXPECT_REFUSAL(args.y.data = floats(p.x) + 1, "y overlaps x");
  EXPECT_REFUSAL(args.epsilon = -1, "epsilon is -1");
  EXPECT_REFUSAL(args.first_axis = 2, "axis 2 is out of range");
  EXPECT_REFUSAL(args.bias = args.weight, "bias is given");
  EXPECT_REFUSAL(args.groups = 2, "groups is given");
  EXPECT_REFUSAL(args.clamp_norm = 1, "clamp_norm is given");
  EXPECT_REFUSAL(args.scales = floats(p.rstd), "scales is given");
  EXPECT_REFUSAL(args.y.data = args.weight.data, "overlaps");
  EXPECT_REFUSAL(args.ith = 1, "part(1, 0)");
  EXPECT_REFUSAL(args.y.dtype = NORMKIT_Q8_0, "Q8_0 needs a multiple of 32");
  EXPECT_REFUSAL(args.y.dtype = NORMKIT_I8, "scales is a null pointer");
  EXPECT_REFUSAL(args.step_count = 1, "steps is a null pointer");
  EXPECT_REFUSAL((args.steps = &unknown, args.step_count = 1), "steps[0].kind is 77");
  EXPECT_REFUSAL((args.steps = &empty, args.step_count = 1), "the operand of plus has rank 0");
  EXPECT_REFUSAL(args.add = &no_residual, "residual has rank 0");
  const normkit_tensor nowhere = normkit_rows(NORMKIT_F32, nullptr, 40, 48);
  const normkit_add null_residual{nowhere, in_c(p.dx), {}, {}, 0, 0},
      into_y{in_c(p.dy), in_c(p.y), {}, {}, 0, 0};
  EXPECT_REFUSAL(args.add = &null_residual, "residual is a null pointer");
  EXPECT_REFUSAL(args.add = &into_y, "sum overlaps y");
  const normkit_tensor table = normkit_rows(NORMKIT_F32, p.dy.data, 1, 24),
                       wide = normkit_rows(NORMKIT_F32, p.dy.data, 1, 25),
                       in_y = normkit_rows(NORMKIT_F32, p.y.data, 1, 24);
  for (const auto& [step, text] :
       {std::pair{normkit_step{NORMKIT_PLUS, nowhere, {}, {}, 0}, "plus is a null pointer"},
        {{NORMKIT_TIMES_SILU, nowhere, {}, {}, 0}, "times_silu is a null pointer"},
        {{NORMKIT_ROPE, {}, wide, wide, 0}, "cos has shape [1, 25]"},
        {{NORMKIT_ROPE, {}, table, in_y, 0}, "y overlaps sin"}}) {
    const normkit_step* const given = &step;
    EXPECT_REFUSAL((args.steps = given, args.step_count = 1), text);
  }
#undef EXPECT_REFUSAL

  Problem short_weight = p;
  short_weight.weight = p.weight.slice(0, 0, 47);
  EXPECT_EQ(refusal_of([](auto& args) { args.weight.extents[0] = 47; }),
            refusal([&] { forward(short_weight); }));
  EXPECT_EQ(normkit_forward(nullptr), NORMKIT_INVALID_ARGUMENT);
  EXPECT_EQ(normkit_backward(nullptr), NORMKIT_INVALID_ARGUMENT);
  std::thread([] { EXPECT_STREQ(normkit_last_error(), ""); }).join();
  EXPECT_STREQ(normkit_last_error(), "normkit::backward: args is a null pointer");

  normkit_backward_args back = backward_args(p);
  fail_next_allocation();
  EXPECT_EQ(normkit_backward(&back), NORMKIT_OUT_OF_MEMORY);
  back.nth = 2;
  EXPECT_EQ(normkit_backward(&back), NORMKIT_INVALID_ARGUMENT);
  EXPECT_TRUE(p.bits() == before);
}

}  // namespace
}  // namespace test
