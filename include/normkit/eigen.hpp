// normkit with Eigen 3.4 or 5.0: views, the following matrix product, and a thread pool adapter.
// This is the only header that needs Eigen.
#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "normkit/detail/eigen/product.hpp"
#include "normkit/normkit.hpp"

namespace normkit {

/// An executor on an Eigen::ThreadPool: `nk::on(nk::EigenPool{pool})`. It uses as many threads as
/// the pool has, the calling one among them.
template <class Pool> class EigenPool {
 public:
  NORMKIT_NO_SYMBOL explicit EigenPool(Pool& pool) : pool_(&pool) {}

  // The caller waits only for tasks that have begun. A call from inside a busy pool therefore
  // cannot deadlock, and a helper that starts late finds nothing left to do.
  template <class Task, class = detail::Build>
  void operator()(std::size_t count, const Task& task) const {
    struct Progress {
      std::atomic<std::size_t> taken{0}, done{0};
    };
    const auto progress = std::make_shared<Progress>();
    const auto work = [progress, count, body = &task] {
      for (std::size_t i = 0; (i = progress->taken++) < count; ++progress->done) (*body)(i);
    };
    const auto threads = detail::lesser(static_cast<std::size_t>(pool_->NumThreads()), count);
    for (std::size_t helper = 1; helper < threads; ++helper) pool_->Schedule(work);
    work();
    while (progress->done < count) std::this_thread::yield();
  }

 private:
  Pool* pool_;
};

inline namespace NORMKIT_BUILD {

/// Views a Matrix, Array, Map, Ref, block, transpose, Tensor or TensorMap, and never copies.
/// A matrix is [rows, cols] in either storage order, and a compile-time vector has rank 1.
/// Eigen::half and Eigen::bfloat16 become float16 and bfloat16.
template <class Object, std::enable_if_t<detail::is_eigen<detail::Bare<Object>>, int> = 0>
NORMKIT_INLINE auto view(Object&& object) {
  auto elements = detail::view_of_eigen(object);
  constexpr bool dies =
      !std::is_lvalue_reference_v<Object> && detail::owns_elements<detail::Bare<Object>>;
  using Element = std::remove_pointer_t<decltype(elements.data())>;
  if constexpr (dies) return detail::Stored<Element, detail::Fleeting>(elements);
  if constexpr (!dies) return elements;
}

/// A sink: out = y * matrix + bias, without storing all of y. x is [tokens, features], `matrix` is
/// [features, outputs], `bias` is a vector or `none`, and `out` is [tokens, outputs]. All three are
/// Eigen matrices of float (double under double).
///
/// The product is Eigen's: it allocates, and its last bits depend on the number of tokens. Eigen's
/// functions are shared by the whole program, so all units that multiply matrices with Eigen need
/// the same -m flags.
template <class Matrix, class Bias, class Out>
detail::ProductSink<Matrix, Bias, Out> linear(Matrix&& matrix, Bias&& bias, Out&& out) {
  return {{}, static_cast<Matrix&&>(matrix), static_cast<Bias&&>(bias), {static_cast<Out&&>(out)}};
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit
