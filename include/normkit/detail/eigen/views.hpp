// Reads the storage of Eigen's matrices, arrays and tensors.
#pragma once

#if !__has_include(<Eigen/Core>)
#error \
    "<normkit/eigen.hpp> needs Eigen on the include path: link normkit::eigen, or add -I/usr/include/eigen3"
#endif
#include <Eigen/Core>

#include "normkit/detail/vocabulary/arguments.hpp"

namespace Eigen {
template <class, int, int, class> class Tensor;
template <class, class, int, class> class TensorFixedSize;
}  // namespace Eigen

namespace normkit::detail {

template <class Scalar> struct FromEigen { using Type = Scalar; };
template <> struct FromEigen<Eigen::half> { using Type = float16; };
template <> struct FromEigen<Eigen::bfloat16> { using Type = bfloat16; };

// Ref and VectorBlock derive from another type's DenseBase.
template <class Derived> std::true_type derives_from_dense(const Eigen::DenseBase<Derived>*);
std::false_type derives_from_dense(const void*);

template <class Derived> std::true_type owns(const Eigen::PlainObjectBase<Derived>*);
template <class T, int Rank, int Order, class I>
std::true_type owns(const Eigen::Tensor<T, Rank, Order, I>*);
template <class T, class Sizes, int Order, class I>
std::true_type owns(const Eigen::TensorFixedSize<T, Sizes, Order, I>*);
std::false_type owns(const void*);
template <class A> inline constexpr bool owns_elements =
    decltype(detail::owns(std::declval<A*>()))::value;

template <class A, class = void> inline constexpr bool is_stored_tensor = false;
template <class A> inline constexpr bool is_stored_tensor<
    A, std::void_t<decltype(std::declval<A&>().data() + std::declval<A&>().dimension(0)),
                   decltype(A::NumIndices), decltype(A::Layout)>> = true;

template <class A> constexpr bool is_stored_matrix() {
  if constexpr (decltype(derives_from_dense(std::declval<A*>()))::value) {
    return (static_cast<unsigned>(A::Flags) & Eigen::DirectAccessBit) != 0;
  }
  return false;
}

inline namespace NORMKIT_BUILD {

template <class A> NORMKIT_INLINE auto view_of_eigen(A& object) {
  using Plain = std::remove_const_t<A>;
  using Element = typename FromEigen<std::remove_const_t<typename Plain::Scalar>>::Type;
  if constexpr (is_stored_matrix<Plain>()) {
    auto* const data = object.derived().data();  // generic code passes a MatrixBase, which has none
    if constexpr (Plain::IsVectorAtCompileTime) {
      return view_as<Element>(data, {object.size()}, {object.innerStride()});
    } else {
      return view_as<Element>(data, {object.rows(), object.cols()},
                              {object.rowStride(), object.colStride()});
    }
  } else if constexpr (is_stored_tensor<Plain>) {
    constexpr int rank = Plain::NumIndices;
    static_assert(rank >= 1 && rank <= max_rank,
                  "normkit: an Eigen tensor needs a rank from 1 to 8.");
    Index shape[std::size_t{rank}];
    Index strides[std::size_t{rank}];
    Index stride = 1;
    for (int k = 0; k < rank; ++k) {
      const int axis = static_cast<int>(Plain::Layout) == Eigen::RowMajor ? rank - 1 - k : k;
      shape[axis] = object.dimensions()[static_cast<unsigned>(axis)];
      strides[axis] = stride;
      stride *= shape[axis];
    }
    return view_as<Element>(object.data(), shape, strides);
  } else {
    static_assert(never<A>,
                  "normkit: this Eigen expression has no storage, so evaluate it into a matrix or "
                  "tensor first.");
    return View<Element>();
  }
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
