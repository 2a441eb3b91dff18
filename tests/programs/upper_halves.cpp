// No call leaves the upper halves of the AVX registers in use, which would slow the SSE code after
// it.
#include <cstdio>
#include <normkit/normkit.hpp>
#include <vector>

namespace {

bool are_clean() {
  unsigned char is_zero = 0;
  __asm__ volatile(
      ".irp k, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n vpor %%ymm\\k, %%ymm0, %%ymm0\n "
      ".endr\n"
      "vextractf128 $1, %%ymm0, %%xmm0\n vptest %%xmm0, %%xmm0\n setz %0\n vzeroupper"
      : "=r"(is_zero)
      :
      : "xmm0", "cc", "memory");
  return is_zero != 0;
}

}  // namespace

int main() {
  namespace nk = normkit;
  std::vector<float> x(256, 1), y(256), weight(64, 1), dweight(64);
  const auto rows = [](auto& tensor) { return nk::view(tensor.data(), {4, 64}); };
  const auto columns = [](auto& tensor) { return nk::view(tensor.data(), {4, 64}, {1, 4}); };
  const nk::RMSNorm<float> rms{1e-6};
  int dirty = 0;
  const auto check = [&](auto...) { dirty += are_clean() ? 0 : 1; };
  are_clean();
  rms(rows(x), weight, rows(y)), check();
  rms(columns(x), weight, columns(y)), check();
  rms(rows(x), weight, rows(y), nk::then(nk::custom(check)));
  rms.backward()(rows(x), rows(x), weight, rows(y), dweight), check();
#ifdef WITHIN_CALLS
  // A kernel that ends on a partial block returns to SSE code inside the call.
  if (__builtin_cpu_supports("avx2")) {
    namespace avx2 = nk::detail::avx2;
    using nk::detail::opaque;
    for (const auto convert :
         {&avx2::convert_line<float, nk::bfloat16>, &avx2::convert_line<nk::bfloat16, float>})
      opaque(convert)(x.data(), 7, y.data()), check();
    opaque (&avx2::add_terms<float>)(x.data(), 7, y.data()), check();
  }
#endif
  std::printf("%d calls left them in use on %s.\n", dirty, nk::backend());
  return dirty;
}
