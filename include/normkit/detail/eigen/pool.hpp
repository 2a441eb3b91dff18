// Runs tasks on one of Eigen's thread pools.
#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "normkit/detail/base/compiler.hpp"

NORMKIT_BEGIN_DETAIL
// The caller works too, and waits only for tasks that have begun. A call from inside a busy pool
// therefore cannot deadlock, and a helper that starts late finds nothing left to do.
template <class Pool, class Task>
void run_on_pool(Pool& pool, std::size_t count, const Task& task) {
  struct Progress {
    std::atomic<std::size_t> taken{0};
    std::atomic<std::size_t> done{0};
  };
  const auto progress = std::make_shared<Progress>();
  const auto work = [progress, count, body = &task] {
    for (std::size_t i = progress->taken++; i < count; i = progress->taken++) {
      (*body)(i);
      ++progress->done;
    }
  };
  const auto threads = lesser(static_cast<std::size_t>(pool.NumThreads()), count);
  for (std::size_t helper = 1; helper < threads; ++helper) pool.Schedule(work);
  work();
  while (progress->done < count) std::this_thread::yield();
}
NORMKIT_END_DETAIL
