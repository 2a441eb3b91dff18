// A tensor whose element type is chosen at run time, so that one test covers every dtype.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <normkit/float16.hpp>
#include <normkit/view.hpp>
#include <optional>
#include <string>
#include <vector>

namespace nk = normkit;

namespace test {

using Index = std::int64_t;
using Shape = std::vector<Index>;
using Exact = long double;
using Values = std::vector<Exact>;

enum class Dtype { f32, f64, f16, bf16 };
inline constexpr Dtype all_dtypes[] = {Dtype::f32, Dtype::f64, Dtype::f16, Dtype::bf16};

// Calls function(T{}) with the element type.
template <class Function> auto with_type(Dtype dtype, Function function) {
  if (dtype == Dtype::f32) return function(float{});
  if (dtype == Dtype::f64) return function(double{});
  if (dtype == Dtype::f16) return function(nk::float16{});
  return function(nk::bfloat16{});
}

const char* name_of(Dtype dtype);
Index bytes_of(Dtype dtype);
Dtype real_for(Dtype dtype);
Exact rounded_to(Dtype dtype, Exact value);
Index size_of(const Shape& shape);
std::string text_of(const Shape& shape);

// Calls function(flat, index) for each element, in row-major order.
template <class Function> void for_each_index(const Shape& shape, Function function) {
  Shape index(shape.size());
  for (Index flat = 0, count = size_of(shape); flat < count; ++flat) {
    function(flat, index);
    for (std::size_t axis = shape.size(); axis-- > 0; index[axis] = 0) {
      if (++index[axis] < shape[axis]) break;
    }
  }
}

// Copies share their memory. A default one is absent.
struct Tensor {
  Dtype dtype = Dtype::f32;
  Shape shape;
  Shape strides;
  std::shared_ptr<void> owner;
  char* data = nullptr;

  Tensor() = default;
  // Dense unless strides are given. Every byte starts as 0xff, which is a NaN in every dtype.
  Tensor(Dtype type, Shape extents, Shape steps = {});
  // Dense, with these values.
  static Tensor of(Dtype type, Shape extents, const Values& values);

  explicit operator bool() const { return !shape.empty(); }
  Index size() const { return size_of(shape); }
  std::vector<char*> addresses() const;  // in row-major order

  Values values() const;
  const Tensor& fill(const Values& values) const;
  const Tensor& fill(std::initializer_list<Exact> values) const { return fill(Values(values)); }
  const Tensor& fill(const std::function<Exact(Index)>& value_at) const;
  // The elements' bytes in row-major order, with one pattern for every NaN.
  std::string bits() const;

  Tensor slice(int axis, Index first, Index count) const;
  Tensor like(Dtype type) const { return {type, shape}; }
  Tensor copy() const;  // dense
  // Like a dense one, in new memory that starts so many elements into a cache line.
  Tensor placed(Index offset) const;

  template <class T> nk::View<T> view() const {
    return nk::view(static_cast<T*>(static_cast<void*>(data)), shape, strides);
  }
  template <class T> std::optional<nk::View<T>> optional() const {
    return *this ? std::optional(view<T>()) : std::nullopt;
  }
};

}  // namespace test
