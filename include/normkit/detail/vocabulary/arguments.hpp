// What a caller may pass for a tensor.
#pragma once

#include <optional>

#include "normkit/float16.hpp"
#include "normkit/view.hpp"

namespace normkit::detail {

template <class> inline constexpr bool never = false;

template <class A> using Bare = std::remove_cv_t<std::remove_reference_t<A>>;

template <class A, class = void> inline constexpr bool is_eigen = false;
template <class A>
inline constexpr bool is_eigen<A, std::void_t<typename A::Scalar, typename A::Index>> = true;

template <class A, class = void> struct ContainerElement {
  static_assert(never<A>,
                "normkit: a tensor must be an nk::View, a contiguous container, nk::none or a "
                "std::optional<nk::View>.");
  using Type = float;
};
template <class A> struct ContainerElement<
    A, std::void_t<decltype(std::declval<A&>().data() + std::declval<A&>().size())>> {
  using Type = std::remove_pointer_t<decltype(std::declval<A&>().data())>;
};
template <class T, std::size_t Count> struct ContainerElement<T[Count]> { using Type = T; };

// Marks the view of a temporary, which dies at the end of the statement.
struct Fleeting;

inline namespace NORMKIT_BUILD {

// A view within a source, sink, step or option. Its copies leave out the unused axes: whole ones
// would stall on the stores that have just made the view, and hide its rank from the checks.
template <class T, class Lifetime> struct Stored : View<T> {
  NORMKIT_INLINE Stored(const View<T>& view) : View<T>(view, OnlyUsedAxes{}) {}
  NORMKIT_INLINE Stored(const Stored& other) : View<T>(other, OnlyUsedAxes{}) {}
  Stored& operator=(const Stored&) = default;
};

}  // namespace NORMKIT_BUILD

// Also whatever holds such a view. As an lvalue, it has outlived its elements.
template <class A> inline constexpr bool is_fleeting = std::is_same_v<A, Fleeting>;
template <template <class...> class Holder, class... Parts>
inline constexpr bool is_fleeting<Holder<Parts...>> = (is_fleeting<Parts> || ...);

// The arguments are as forwarding references deduce them.
template <class... A> struct Lifetimes {
  static constexpr bool hold = !((std::is_lvalue_reference_v<A> && is_fleeting<Bare<A>>) || ...);
  static_assert(hold,
                "normkit: this variable refers to a temporary tensor that is gone: give that "
                "tensor a name of its own.");
};

// A modifier makes a temporary of a variable, which would otherwise escape that check.
template <class A> NORMKIT_NO_SYMBOL const A&& still_alive(const A& variable) {
  static_assert(Lifetimes<const A&>::hold);
  return static_cast<const A&&>(variable);
}

// Stands for `{}` among the parts of a large aggregate. Given a constant or empty part, g++ first
// clears the whole with a string instruction, which takes as long as the checks of a call.
struct Blank {
  template <class Part> NORMKIT_NO_SYMBOL operator Part() const { return {}; }
};
inline constexpr Blank blank{};

template <class A, class = void> inline constexpr bool has_allocator = false;
template <class A> inline constexpr bool has_allocator<A, std::void_t<typename A::allocator_type>> =
    true;
template <class A, class = void> inline constexpr bool is_array = std::is_array_v<A>;
template <class A>
inline constexpr bool is_array<A, std::void_t<decltype(std::tuple_size<A>::value)>> = true;

// Element is const for read-only memory, and void for none. Held is what must outlive the operand.
template <class T, class Holder = View<T>> struct HeldAs {
  using Element = T;
  using Held = Holder;
};
template <class A, class = Bare<A>> struct Argument
    : HeldAs<typename ContainerElement<std::remove_reference_t<A>>::Type> {
  static_assert(!is_eigen<Bare<A>>,
                "normkit: pass an Eigen object as nk::view(m), from <normkit/eigen.hpp>.");
};
template <class A, class T> struct Argument<A, View<T>> : HeldAs<T> {};
template <class A, class T> struct Argument<A, std::optional<View<T>>> : HeldAs<T, Bare<A>> {};
template <class A, class T, class Lifetime> struct Argument<A, Stored<T, Lifetime>> : HeldAs<T> {};
template <class A> struct Argument<A, Absent> : HeldAs<void, Absent> {};

template <class A> using Held = typename Argument<A>::Held;
template <class A> using ElementOf = std::remove_const_t<typename Argument<A>::Element>;

template <class A> inline constexpr bool is_writable =
    !std::is_const_v<typename Argument<A>::Element>;
template <class A> inline constexpr bool is_always_present =
    std::is_same_v<Held<A>, View<typename Argument<A>::Element>>;

template <class A> inline constexpr bool is_temporary =
    Lifetimes<A>::hold && !std::is_lvalue_reference_v<A> &&
    (has_allocator<Bare<A>> || is_array<Bare<A>> || is_fleeting<Bare<A>>);
// For an argument that a source, sink, step or option stores.
template <class A> using Kept = std::conditional_t<
    is_always_present<A>,
    Stored<typename Argument<A>::Element, std::conditional_t<is_temporary<A>, Fleeting, void>>,
    Held<A>>;

// The type that sums and statistics have.
template <class T> using RealFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

// The base of every source and sink that a caller may pass in place of x or y.
struct Fusion {};

inline namespace NORMKIT_BUILD {

// A view, an optional or a fusion as it is, or a new rank-1 view of a container.
template <class A> NORMKIT_INLINE decltype(auto) hold(A&& argument) {
  if constexpr (std::is_base_of_v<Fusion, Bare<A>>) {
    return static_cast<const Bare<A>&>(argument);
  } else if constexpr (std::is_base_of_v<Held<A>, Bare<A>>) {
    return static_cast<const Held<A>&>(argument);
  } else if constexpr (std::is_array_v<Bare<A>>) {
    return ViewAccess::make(+argument, [] { return line_layout(std::extent_v<Bare<A>>); });
  } else {
    const auto count = static_cast<Index>(argument.size());
    return ViewAccess::make(argument.data(), [=] { return line_layout(count); });
  }
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
