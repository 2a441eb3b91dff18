// An executor on OpenMP. Link normkit::openmp, or compile with -fopenmp.
#pragma once

#ifndef _OPENMP
#error "<normkit/openmp.hpp> needs OpenMP: link normkit::openmp, or compile with -fopenmp"
#endif

#include <omp.h>

#include "normkit/normkit.hpp"

namespace normkit {

/// `nk::on(nk::OpenMP{threads})` runs a call on that many threads. `nk::OpenMP{}` leaves the number
/// to OpenMP.
class OpenMP {
 public:
  static constexpr bool wakes_quickly = true;

  NORMKIT_NO_SYMBOL constexpr OpenMP() = default;

  /// Throws Error for fewer than one thread.
  template <class Count, class = detail::Build, class = decltype(detail::Integer(Count{}))>
  explicit OpenMP(Count threads) : threads_(detail::Integer(threads).value()) {
    if (threads_ < 1)
      detail::fail("OpenMP", "got %" PRId64 " threads, but needs at least 1", threads_);
  }

  template <class Task, class = detail::Build>
  void operator()(std::size_t count, const Task& task) const {
    const auto tasks = static_cast<std::int64_t>(count);
    const auto team = static_cast<int>(
        detail::lesser<std::int64_t>(threads_ > 0 ? threads_ : omp_get_max_threads(), tasks));
    // A static schedule gives a thread the same rows in every call, which are then in its cache.
#pragma omp parallel for schedule(static) num_threads(team > 1 ? team : 1)
    for (std::int64_t i = 0; i < tasks; ++i) task(static_cast<std::size_t>(i));
  }

 private:
  friend NORMKIT_NO_SYMBOL bool is_one_thread(const OpenMP& team) { return team.threads_ == 1; }

  std::int64_t threads_ = 0;
};

}  // namespace normkit
