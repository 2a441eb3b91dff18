// Seeded values and layouts. They are the same with every compiler, library and flag.
#pragma once

#include <algorithm>
#include <numeric>

#include "support/tensor.hpp"

namespace test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed * 0x9e3779b97f4a7c15U + 1) {}

  // From 0 to count - 1.
  Index below(Index count) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<Index>((state_ >> 24) % static_cast<std::uint64_t>(count));
  }
  bool one_in(Index count) { return below(count) == 0; }
  template <class T> T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<Index>(choices.size()))];
  }

  // Close to a unit Gaussian, as a sum of three uniform values.
  Exact bell() {
    Index sum = 0;
    for (int draw = 0; draw < 3; ++draw) sum += below(Index{1} << 30) - (Index{1} << 29);
    return static_cast<Exact>(sum) * 0x1p-29L;
  }

  const Tensor& fill(const Tensor& tensor, Exact mean = 0, Exact spread = 1) {
    return tensor.fill([&](Index) { return mean + spread * bell(); });
  }
  Tensor tensor(Dtype dtype, const Shape& shape, Exact mean = 0, Exact spread = 1) {
    return fill(Tensor(dtype, shape), mean, spread);
  }

  // Strides that may be permuted, padded or reversed, and for an input also zero.
  Shape strides(const Shape& shape, bool input) {
    std::vector<std::size_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (one_in(2)) {
      for (std::size_t k = order.size(); k > 1; --k)
        std::swap(order[k - 1], order[below(static_cast<Index>(k))]);
    }
    Shape strides(shape.size());
    Index next = one_in(8) ? 2 : 1;
    for (std::size_t k = order.size(); k-- > 0;) {
      const Index sign = one_in(10) ? -1 : 1;
      strides[order[k]] = input && one_in(12) ? 0 : sign * next;
      next = next * std::max<Index>(shape[order[k]], 1) + (one_in(4) ? 3 : 0);
    }
    return strides;
  }

 private:
  std::uint64_t state_;
};

}  // namespace test
