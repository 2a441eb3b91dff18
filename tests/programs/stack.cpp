// A dense forward takes at most 2 KiB of stack beside its arguments, at -O2 on a CPU with AVX2.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <normkit/normkit.hpp>
#include <vector>

namespace {

namespace nk = normkit;

template <class Call> std::ptrdiff_t stack_of(const Call& call) {
  static const Call* current;
  constexpr char paint = 0x5a;
  current = &call;
  call();  // so that the dynamic linker has done its work
  alignas(64) static std::array<char, 1 << 16> stack;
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

template <class T> std::ptrdiff_t deepest(int rows, int width) {
  const std::size_t size = std::size_t(rows) * std::size_t(width);
  std::vector<T> memory(4 * size);
  for (std::size_t i = 0; i < memory.size(); ++i) memory[i] = T(static_cast<float>(i % 13) - 6);
  const auto tensor = [&](std::size_t k) { return nk::view(&memory[k * size], {rows, width}); };
  std::vector<float> mean(rows), rstd(rows);
  const auto x = tensor(0), y = tensor(1);
  const auto w = nk::view(memory.data(), {width});
  const auto sum = nk::add(x, tensor(2), tensor(3));
  const auto saved = nk::stats(mean, rstd);
  const nk::RMSNorm<T> rms{1e-5};
  const nk::LayerNorm<T> layer{1e-5};
  return std::max({stack_of([&] { rms(x, w, y); }), stack_of([&] { rms(sum, w, y); }),
                   stack_of([&] { layer(x, w, w, y); }),
                   stack_of([&] { layer(sum, w, w, y, saved); })});
}

}  // namespace

int main() {
  using nk::detail::Tier;
  std::ptrdiff_t most = 0;
  for (const Tier tier : {Tier::avx2, nk::detail::best_tier()}) {
    if (tier > nk::detail::best_tier() || tier == Tier::portable) return 77;
    nk::detail::use_tier(tier);
    for (const int rows : {1, 16, 2048}) {
      for (const int width : {64, 100, 2048})
        most = std::max({most, deepest<float>(rows, width), deepest<nk::bfloat16>(rows, width)});
    }
  }
  std::printf("The deepest dense forward took %td bytes of stack.\n", most);
  return most > 0 && most <= 2048 ? 0 : 1;
}
