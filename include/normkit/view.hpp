// Views: a pointer with extents and strides.
#pragma once

#include <initializer_list>
#include <type_traits>
#include <utility>

#include "normkit/detail/vocabulary/layout.hpp"

namespace normkit {
namespace detail {

// Any integer, without the narrowing error that braces would raise.
class Integer {
 public:
  template <class I, std::enable_if_t<std::is_integral_v<I> || std::is_enum_v<I>, int> = 0>
  NORMKIT_NO_SYMBOL constexpr Integer(I given) : value_(static_cast<Index>(given)) {
    // Too large to be valid anywhere, and must not wrap round to a small negative number.
    if (std::is_unsigned_v<I> && value_ < 0) value_ = too_large;
  }
  NORMKIT_NO_SYMBOL constexpr Index value() const { return value_; }

 private:
  static constexpr Index too_large = (std::numeric_limits<Index>::max)();
  Index value_;
};

// A braced list of integers, or a container of them.
struct IntegerList : Integers {
  NORMKIT_NO_SYMBOL IntegerList(std::initializer_list<Integer> list) {
    append(list);
    count = list.size();  // which the compiler knows before it has unrolled that loop
  }

  template <class Container, class = decltype(Integer(*std::declval<const Container&>().begin()))>
  NORMKIT_NO_SYMBOL IntegerList(const Container& list) {
    append(list);
  }
  template <class I, std::size_t Count> NORMKIT_NO_SYMBOL IntegerList(const I (&list)[Count]) {
    append(list);
  }

 private:
  template <class List> NORMKIT_NO_SYMBOL void append(const List& list) {
    std::size_t seen = 0;  // clang would reload `count`, and unroll this loop too late
    for (const Integer entry : list) {
      if (seen < max_rank) value[seen] = entry.value();
      ++seen;
    }
    count = seen;
  }
};

template <class To, class From> using ConstLike =
    std::conditional_t<std::is_const_v<From>, const To, To>;

struct ViewAccess;
struct OnlyUsedAxes {};

}  // namespace detail

NORMKIT_PUSH_SETTINGS
/// Elements that someone else owns, with a rank from 1 to 8. Strides count elements.
/// Make one with `view` or `view_as`.
template <class T> class View {
 public:
  /// Empty, with shape [0].
  NORMKIT_NO_SYMBOL View() : data_(nullptr), layout_{1, true, 0, {0}, {1}} {}

  /// A view of T converts to a view of const T.
  template <class U, std::enable_if_t<std::is_same_v<const U, T> && !std::is_const_v<U>, int> = 0>
  NORMKIT_NO_SYMBOL View(const View<U>& other) : data_(other.data_), layout_(other.layout_) {}

  /// The element whose indices are all 0.
  NORMKIT_NO_SYMBOL T* data() const { return data_; }
  NORMKIT_NO_SYMBOL int rank() const { return layout_.rank; }
  /// The number of elements.
  NORMKIT_NO_SYMBOL std::int64_t size() const { return layout_.size; }
  /// `axis` lies in [-rank, rank); a negative one counts from the end.
  NORMKIT_NO_SYMBOL std::int64_t extent(int axis) const { return layout_.extent[from_start(axis)]; }
  NORMKIT_NO_SYMBOL std::int64_t stride(int axis) const { return layout_.stride[from_start(axis)]; }

 protected:
  NORMKIT_NO_SYMBOL View(const View& other, detail::OnlyUsedAxes) : data_(other.data_) {
    const detail::Layout& from = other.layout_;
    layout_.rank = from.rank, layout_.dense = from.dense, layout_.size = from.size;
    NORMKIT_UNROLL
    for (int axis = 0; axis < detail::max_rank; ++axis) {
      if (axis >= from.rank) break;
      layout_.extent[axis] = from.extent[axis], layout_.stride[axis] = from.stride[axis];
    }
  }

 private:
  template <class U> friend class View;
  friend struct detail::ViewAccess;

  template <class MakeLayout> NORMKIT_NO_SYMBOL View(T* data, const MakeLayout& make)
      : data_(data), layout_(make()) {}
  NORMKIT_NO_SYMBOL int from_start(int axis) const { return axis < 0 ? axis + rank() : axis; }

  T* data_;
  detail::Layout layout_;
};
NORMKIT_POP_SETTINGS

namespace detail {

struct ViewAccess {
  // The layout is built in place: views are made on the way into every call.
  template <class T, class MakeLayout>
  static NORMKIT_NO_SYMBOL View<T> make(T* data, const MakeLayout& make_layout) {
    return View<T>(data, make_layout);
  }
  template <class T> static NORMKIT_NO_SYMBOL const Layout& layout(const View<T>& view) {
    return view.layout_;
  }
};

}  // namespace detail

inline namespace NORMKIT_BUILD {

/// A dense, row-major view. `shape` is a braced list of any integers, or a container of them.
/// Throws Error for a rank outside 1 to 8, a negative extent, or a size that overflows.
template <class T> NORMKIT_INLINE View<T> view(T* data, const detail::IntegerList& shape) {
  return detail::ViewAccess::make(data, detail::GivenLayout{shape, nullptr});
}

/// A view with strides. Those of an input may be zero or negative.
template <class T> NORMKIT_INLINE View<T> view(T* data, const detail::IntegerList& shape,
                                               const detail::IntegerList& strides) {
  return detail::ViewAccess::make(data, detail::GivenLayout{shape, &strides});
}

/// Views another library's buffer as T: `view_as<float16>(uint16_pointer, {rows, width})`.
template <class T, class Foreign>
NORMKIT_INLINE View<detail::ConstLike<T, Foreign>> view_as(Foreign* data,
                                                           const detail::IntegerList& shape) {
  if constexpr (!std::is_void_v<Foreign>) {
    static_assert(sizeof(Foreign) == sizeof(T),
                  "normkit: view_as needs a buffer whose elements have the size of the new type.");
  }
  using Memory = detail::ConstLike<void, Foreign>;
  return normkit::view(static_cast<detail::ConstLike<T, Foreign>*>(static_cast<Memory*>(data)),
                       shape);
}

template <class T, class Foreign>
NORMKIT_INLINE View<detail::ConstLike<T, Foreign>> view_as(Foreign* data,
                                                           const detail::IntegerList& shape,
                                                           const detail::IntegerList& strides) {
  return normkit::view(normkit::view_as<T>(data, {0}).data(), shape, strides);
}

}  // namespace NORMKIT_BUILD

namespace detail {
struct Absent {};
}  // namespace detail

/// The type of `none`. <X11/Xlib.h> has a macro of that name.
#pragma push_macro("None")
#undef None
using None = detail::Absent;
#pragma pop_macro("None")

/// Stands for an absent weight or bias, or for a gradient, sum or statistic that is not wanted.
/// An empty `std::optional<View<T>>` says the same at run time.
inline constexpr detail::Absent none{};

}  // namespace normkit
