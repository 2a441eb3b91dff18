#include "support/tensor.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

namespace test {
namespace {

template <class T> T narrowed(Exact value) {
  if constexpr (sizeof(T) == 2) return T(static_cast<float>(value));
  return static_cast<T>(value);
}

// Whether the bits are those of a NaN, also in a build with -ffast-math.
bool holds_nan(Dtype dtype, const char* element) {
  return with_type(dtype, [&](auto value) {
    std::memcpy(&value, element, sizeof value);
    if constexpr (sizeof value == 8) return nk::detail::is_nan(value);
    return nk::detail::is_nan(static_cast<float>(value));
  });
}

}  // namespace

const char* name_of(Dtype dtype) {
  constexpr const char* names[] = {"f32", "f64", "f16", "bf16"};
  return names[static_cast<int>(dtype)];
}

Index bytes_of(Dtype dtype) {
  return with_type(dtype, [](auto value) { return Index{sizeof value}; });
}

Dtype real_for(Dtype dtype) { return dtype == Dtype::f64 ? Dtype::f64 : Dtype::f32; }

Exact rounded_to(Dtype dtype, Exact value) {
  return with_type(dtype, [&](auto type) { return Exact{narrowed<decltype(type)>(value)}; });
}

Index size_of(const Shape& shape) {
  return shape.empty() ? 0
                       : std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>());
}

std::string text_of(const Shape& shape) {
  std::string text;
  for (const Index extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

Tensor::Tensor(Dtype type, Shape extents, Shape steps)
    : dtype(type), shape(std::move(extents)), strides(std::move(steps)) {
  if (strides.empty()) {
    strides.assign(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis-- > 1;)
      strides[axis - 1] = strides[axis] * shape[axis];
  }
  Index below = 0;
  Index above = 0;
  for (std::size_t axis = 0; size() > 0 && axis < shape.size(); ++axis) {
    (strides[axis] < 0 ? below : above) += std::abs(strides[axis]) * (shape[axis] - 1);
  }
  // No slack, so that AddressSanitizer sees any access outside.
  const auto memory =
      std::make_shared<std::vector<char>>((below + above + 1) * bytes_of(dtype), '\xff');
  data = memory->data() + below * bytes_of(dtype);
  owner = memory;
}

Tensor Tensor::placed(Index offset) const {
  Tensor room(dtype, {size() + 64});
  room.data += Index(-reinterpret_cast<std::uintptr_t>(room.data) % 64) + offset * bytes_of(dtype);
  room.shape = shape, room.strides = strides;
  return room;
}

Tensor Tensor::of(Dtype type, Shape extents, const Values& values) {
  return Tensor(type, std::move(extents)).fill(values);
}

std::vector<char*> Tensor::addresses() const {
  std::vector<char*> all(size(), data);
  char** const at = all.data();
  // Each axis repeats what the later ones span.
  for (Index axis = static_cast<Index>(shape.size()) - 1, span = 1; axis >= 0 && !all.empty();
       span *= shape[axis--]) {
    const Index step = strides[axis] * bytes_of(dtype);
    for (Index i = span, end = span * shape[axis]; i < end; ++i) at[i] = at[i - span] + step;
  }
  return all;
}

Values Tensor::values() const {
  return with_type(dtype, [&](auto value) {
    Values values;
    values.reserve(size());
    for (const char* element : addresses()) {
      std::memcpy(&value, element, sizeof value);
      values.push_back(value);
    }
    return values;
  });
}

const Tensor& Tensor::fill(const Values& values) const {
  std::size_t next = 0;
  return fill([&](Index) {
    if (next == values.size()) next = 0;
    return values[next++];
  });
}

const Tensor& Tensor::fill(const std::function<Exact(Index)>& value_at) const {
  with_type(dtype, [&](auto type) {
    Index i = 0;
    for (char* element : addresses()) {
      const auto value = narrowed<decltype(type)>(value_at(i++));
      std::memcpy(element, &value, sizeof value);
    }
  });
  return *this;
}

std::string Tensor::bits() const {
  const Index bytes = bytes_of(dtype);
  std::string bits(size() * bytes, '\xff');
  char* next = bits.data();
  for (const char* element : addresses()) {
    if (!holds_nan(dtype, element)) std::memcpy(next, element, bytes);
    next += bytes;
  }
  return bits;
}

Tensor Tensor::slice(int axis, Index first, Index count) const {
  Tensor part = *this;
  part.shape[axis] = count;
  part.data += first * strides[axis] * bytes_of(dtype);
  return part;
}

Tensor Tensor::copy() const { return *this ? like(dtype).fill(values()) : Tensor(); }

}  // namespace test
