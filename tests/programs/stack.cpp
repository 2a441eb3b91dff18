// A dense forward takes at most 2 KiB of stack beside its arguments, with g++ at -O2 on a CPU with
// AVX2, and 3.5 KiB with clang. Any call takes at most 48 KiB.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <normkit/eigen.hpp>
#include <vector>

#include "../support/backends.hpp"

namespace {

namespace nk = normkit;

template <class Call> std::ptrdiff_t stack_of(const Call& call) {
  static const Call* current;
  constexpr char paint = 0x5a;
  current = &call;
  call();  // so that the dynamic linker has done its work
  alignas(64) static std::array<char, 1 << 19> stack;
  stack.fill(paint);
  ucontext_t inner, outer;
  getcontext(&inner);
  inner.uc_stack = {stack.data(), 0, stack.size()};
  inner.uc_link = &outer;
  makecontext(
      &inner, +[] { (*current)(); }, 0);
  swapcontext(&outer, &inner);
  return stack.end() - std::find_if(stack.begin(), stack.end(), [](char c) { return c != paint; });
}

// Rows that are off centre go deeper, in one way where all are and in another where few are.
template <class T> std::ptrdiff_t deepest(int rows, int width, std::size_t period) {
  const std::size_t size = std::size_t(rows) * std::size_t(width);
  std::vector<T> memory(4 * size);
  for (std::size_t i = 0; i < memory.size(); ++i)
    memory[i] = T(static_cast<float>(i % 13) + (i / std::size_t(width) % period == 0 ? 9.F : -6.F));
  const auto tensor = [&](std::size_t k) { return nk::view(&memory[k * size], {rows, width}); };
  std::vector<nk::detail::RealFor<T>> mean(rows), rstd(rows);
  const auto x = tensor(0), y = tensor(1);
  const auto w = nk::view(memory.data(), {width});
  const auto sum = nk::add(x, tensor(2), tensor(3)), in_place = nk::add(y, x, tensor(3));
  const auto saved = nk::stats(mean, rstd);
  const nk::RMSNorm<T> rms{1e-5};
  const nk::LayerNorm<T> layer{1e-5};
  const std::ptrdiff_t with_views = stack_of([&] {
    layer(nk::view(x.data(), {rows, width}), nk::view(w.data(), {width}),
          nk::view(w.data(), {width}), nk::view(y.data(), {rows, width}, {width, 1}));
  });
  const std::ptrdiff_t with_source = stack_of([&] {
    layer(nk::add(nk::view(x.data(), {1, rows, width}), nk::view(w.data(), {width}),
                  nk::view(&memory[3 * size], {1, rows, width})),
          w, w, nk::view(y.data(), {1, rows, width}), saved);
  });
  return std::max(
      {with_views - 4 * std::ptrdiff_t{sizeof x},
       with_source - std::ptrdiff_t{sizeof sum + sizeof x}, stack_of([&] { rms(x, w, y); }),
       stack_of([&] { nk::RMSNorm<T>{-0.0}(x, w, y); }), stack_of([&] { rms(sum, w, y); }),
       stack_of([&] { rms(sum, w, y, nk::stats(rstd)); }), stack_of([&] { layer(x, w, w, y); }),
       stack_of([&] { layer(in_place, w, w, y, saved); }),
       stack_of([&] { layer(sum, w, w, y, saved); })});
}

// The hungriest calls, each on rows, along groups, across them, and with the channels last. Some
// rows need the second attempt, and the backward refuses some saved statistics.
template <class T, class Real> std::ptrdiff_t deepest_of_all() {
  constexpr int rows = 16, width = 512, size = rows * width;
  std::vector<T> memory(8 * size);
  for (int i = 0; i < 8 * size; ++i)
    memory[i] = T(i % 1031 == 1030 ? 1e30F : static_cast<float>(i % 13));
  std::vector<Real> mean(rows), rstd(rows), dweight(width);
  std::vector<std::int8_t> bytes(size);
  Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic> matrix(width, 64), out(rows, 64);
  matrix.setOnes();
  const nk::LayerNorm<T> layer{1e-5};
  const auto w = nk::view(memory.data(), {width});
  const auto table = nk::view(memory.data(), {1, 64});
  std::ptrdiff_t most = 0;
  for (const auto& strides : {std::array{width, 1}, {2 * width, 2}, {1, rows}}) {
    const auto tensor = [&](int k) {
      return nk::view(&memory[k * 2 * size], {rows, width}, strides);
    };
    const auto x = tensor(0), y = tensor(1), z = tensor(2);
    most = std::max({most, stack_of([&] { layer(x, w, w, y); }), stack_of([&] {
                       layer(nk::silu_gate(x, z), w, w,
                             nk::quantize_int8(nk::view(bytes.data(), {rows, width}), rstd),
                             nk::then(nk::rope(table, table)));
                     }),
                     stack_of([&] {
                       layer(x, w, w, nk::linear(matrix, nk::none, out), nk::stats(mean, rstd));
                     }),
                     stack_of([&] {
                       layer.backward()(z, x, w, y, dweight, nk::none, nk::stats(mean, rstd));
                     })});
  }
  const nk::GroupNorm<T, -1> group{1e-5, nk::Groups{rows}};
  const auto image = [&](int k) {
    return nk::view(&memory[k * 2 * size], {1, rows, width}, {0, 2 * width, 1 + k % 2});
  };
  const auto identity = nk::custom([](Real*, std::size_t, std::size_t, std::size_t) {});
  const auto planes = [&](int k) { return nk::view(&memory[k * 2 * size], {1, rows, width}); };
  return std::max({most, stack_of([&] {
                     nk::GroupNorm<T>{1e-5, nk::Groups{2}}.backward()(
                         planes(3), planes(0), nk::none, planes(1),
                         nk::view(dweight.data(), {rows}), nk::none);
                   }),
                   stack_of([&] {
                     group(image(0), w, w, image(1), nk::then(identity), nk::stats(mean, rstd));
                   }),
                   stack_of([&] {
                     group.backward()(image(3), image(0), w, image(1), dweight, nk::none,
                                      nk::stats(mean, rstd));
                   })});
}

}  // namespace

int main() {
  std::ptrdiff_t dense = 0, any = 0;
  for (const char* backend : {"portable", "avx2", "avx512"}) {
    if (!test::use_backend(backend)) continue;
    any = std::max({any, deepest_of_all<nk::bfloat16, float>(), deepest_of_all<double, double>()});
    for (const int rows : {1, 16, 2048}) {
      for (const int width : {13, 64, 100, 2048}) {
        for (const std::size_t period : {1, 16}) {
          if (test::has_fma())
            dense = std::max({dense, deepest<float>(rows, width, period),
                              deepest<nk::bfloat16>(rows, width, period),
                              deepest<double>(rows, width, period)});
        }
      }
    }
  }
  std::printf("The deepest dense forward took %td bytes of stack, and the deepest call %td.\n",
              dense, any);
  constexpr std::ptrdiff_t most_dense = nk::detail::is_clang ? 3584 : 2048;
  return dense > 0 && dense <= most_dense && any <= std::ptrdiff_t{48} * 1024 ? 0 : 1;
}
