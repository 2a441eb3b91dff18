// Hashes results over every dtype, traversal, fusion and rare path. Every backend with FMA must
// give the same hash, under any compiler and flags. To check a machine:
//   g++ -std=c++17 -O2 -Iinclude tests/programs/fingerprint.cpp && ./a.out
#include <cfenv>
#include <cinttypes>
#include <cstdio>
#include <normkit/shards.hpp>
#include <vector>

#include "../support/backends.hpp"

namespace nk = normkit;

namespace {

// It changes with any change to the arithmetic or to its order.
constexpr std::uint64_t this_release = 0x557f4535c90b98b4;

std::uint64_t hash = 0;
std::uint64_t state = 0;

template <class T> void absorb(const std::vector<T>& values) {
  for (const T& value : values) {
    unsigned char bytes[sizeof(T)];
    std::memcpy(bytes, &value, sizeof bytes);
    if constexpr (std::is_convertible_v<T, double> && sizeof(T) > 1) {
      if (nk::detail::is_nan(static_cast<double>(value))) std::memset(bytes, 0xff, sizeof bytes);
    }
    for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3U;
  }
}

// Made of integers and powers of two alone, so that no flag can change an input.
template <class T> std::vector<T> values(std::size_t count, int offset = 0, int exponent = 0) {
  std::vector<T> result(count);
  for (T& value : result) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const std::int64_t steps =
        static_cast<std::int64_t>(state >> 42) - (1 << 21) + offset * (std::int64_t{1} << 20);
    const double wide = std::ldexp(static_cast<double>(steps), exponent - 20);
    if constexpr (std::is_same_v<T, double>) {
      value = wide;
    } else {
      value = static_cast<T>(static_cast<float>(wide));
    }
  }
  return result;
}

// Samples that are ordinary, far from zero, huge, tiny, constant, and (the last) not a number.
constexpr std::size_t kinds = 7;
template <class T> std::vector<T> hostile(std::size_t sample) {
  const int range = std::is_same_v<T, double> ? 900 : std::is_same_v<T, nk::float16> ? 12 : 90;
  std::vector<T> x;
  for (const auto& part : {values<T>(sample), values<T>(sample, 1), values<T>(sample, 20000),
                           values<T>(sample, 0, range), values<T>(sample, 0, -range),
                           std::vector<T>(sample, values<T>(1, 3)[0]), values<T>(sample)}) {
    x.insert(x.end(), part.begin(), part.end());
  }
  std::memset(static_cast<void*>(&x.back()), 0xff, sizeof(T));
  return x;
}

template <class T, bool Centred, class Norm>
void both_directions(const Norm& norm, std::vector<std::size_t> shape, std::size_t parameters,
                     std::size_t groups) {
  const std::size_t sample = shape[1] * shape[2];
  const std::vector<T> x = hostile<T>(sample), dy = values<T>(x.size(), 1);
  const std::vector<T> weight = values<T>(parameters, 1, -1), bias = values<T>(parameters);
  std::vector<T> y(x.size()), dx(x.size()), dweight(parameters), dbias(parameters);
  // The runs without the last samples leave the parameter gradients finite.
  for (const std::size_t samples : {kinds, kinds - 1, std::size_t{1}}) {
    shape[0] = samples;
    std::vector<std::conditional_t<std::is_same_v<T, double>, double, float>> mean(samples *
                                                                                   groups),
        rstd(mean.size());
    const auto v = [&](auto& tensor) { return nk::view(tensor.data(), shape); };
    if constexpr (Centred) {
      norm(v(x), weight, bias, v(y), nk::stats(mean, rstd));
      norm.backward()(v(dy), v(x), weight, v(dx), dweight, dbias, nk::stats(mean, rstd));
    } else {
      norm(v(x), weight, v(y), nk::stats(rstd));
      norm.backward()(v(dy), v(x), weight, v(dx), dweight);
    }
    for (const auto* output : {&y, &dx, &dweight, &dbias}) absorb(*output);
    for (const auto* output : {&mean, &rstd}) absorb(*output);
  }
}

template <class T> void all_traversals() {
  for (const std::size_t width : {5, 64, 117, 777, 4200}) {
    const std::size_t rows = width > 1000 ? 1 : 21;
    both_directions<T, true>(nk::LayerNorm<T>{1e-5}, {0, rows, width}, width, rows);
    both_directions<T, false>(nk::RMSNorm<T>{1e-70}, {0, rows, width}, width, rows);
  }
  both_directions<T, false>(nk::RMSNorm<T>{1e-6}.round_before_weight().one_plus_weight(),
                            {0, 3, 300}, 300, 3);
  both_directions<T, true>(nk::LayerNorm<T, 1>{1e-5}, {0, 300, 37}, 300, 37);
  both_directions<T, true>(nk::GroupNorm<T>{1e-5, nk::Groups{2}}, {0, 6, 150}, 6, 2);
  both_directions<T, true>(nk::GroupNorm<T>{1e-5, nk::Groups{2}}, {0, 40, 3}, 40, 2);
  both_directions<T, true>(nk::GroupNorm<T, -1>{1e-5, nk::Groups{2}}, {0, 150, 6}, 6, 2);
  both_directions<T, true>(nk::GroupNorm<T, -1>{1e-5, nk::Groups{4}}, {0, 40, 80}, 80, 4);
  both_directions<T, true>(nk::GroupNorm<T, -1>{1e-5, nk::Groups{1}}, {0, 70, 20}, 20, 1);
}

void fusions() {
  constexpr std::size_t width = 320;
  const std::vector<float> x = hostile<float>(width), other = values<float>(x.size(), 0, 3),
                           weight = values<float>(width);
  std::vector<float> y(x.size()), scales(kinds);
  std::vector<nk::bfloat16> sum(x.size());
  std::vector<std::int8_t> bytes(x.size());
  std::vector<nk::Moments> moments(kinds);
  const auto v = [&](auto& tensor) { return nk::view(tensor.data(), {kinds, width}); };
  const nk::RMSNorm<float> rms{1e-6};
  rms(nk::add(v(x), v(other), v(sum)).alpha(1.7), weight, nk::quantize_int8(v(bytes), scales));
  absorb(sum);
  absorb(bytes);
  absorb(scales);
  rms(nk::silu_gate(v(x), v(other)), weight, v(y));
  absorb(y);
  std::vector<nk::BlockQ8_0> blocks(x.size() / 32);
  rms(v(x), weight, nk::quantize_q8_0(blocks));
  blocks.resize(blocks.size() - width / 32);  // a NaN's payload is not promised
  absorb(blocks);

  const auto table = nk::view(other.data(), {kinds, 100});
  rms(v(x), weight, v(y), nk::then(nk::silu, nk::rope(table, table), nk::plus(weight)));
  absorb(y);
  std::vector<nk::BlockQ8_K> wide(kinds - 1);
  rms(nk::view(x.data(), {kinds - 1, 256}, {width, 1}), nk::none, nk::quantize_q8_k(wide));
  absorb(wide);

  const nk::LayerNorm<float> norm{1e-5};
  nk::partial_moments(norm, v(x), moments);
  for (std::size_t k = kinds - 1; k > 0; --k) moments[k] = nk::merge(moments[k], moments[k - 1]);
  norm(v(x), weight, weight, v(y), nk::merged(moments));
  absorb(y);
}

}  // namespace

// An argument keeps it to one backend.
int main(int argc, char** argv) {
  std::fesetenv(FE_DFL_ENV);  // linking with -ffast-math flushes subnormals to zero
  int wrong = 0;
  for (const char* backend : {"portable", "avx2", "avx512"}) {
    if ((argc > 1 && std::strcmp(argv[1], backend) != 0) || !test::use_backend(backend)) continue;
    hash = state = 1;
    all_traversals<float>();
    all_traversals<double>();
    all_traversals<nk::float16>();
    all_traversals<nk::bfloat16>();
    fusions();
    const bool promised = test::has_fma();
    std::printf("%016" PRIx64 " on %s (%s): %s\n", hash, nk::backend(), backend,
                hash == this_release ? "as expected"
                : promised           ? "WRONG"
                                     : "no FMA, so it may differ");
    wrong += promised && hash != this_release ? 1 : 0;
  }
  return wrong;
}
