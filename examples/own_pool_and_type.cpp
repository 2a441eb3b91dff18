// Your own thread pool as the executor, and your own 16-bit type through view_as.
//   g++ -std=c++17 -O2 -pthread -I<normkit>/include own_pool_and_type.cpp
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <mutex>
#include <normkit/normkit.hpp>
#include <thread>
#include <vector>

namespace nk = normkit;

namespace {

struct MyHalf {
  std::uint16_t raw;  // IEEE binary16
};

// An executor is anything with this call operator. This one serves one caller at a time.
class MyPool {
 public:
  explicit MyPool(int threads) {
    for (int k = 0; k < threads; ++k) workers_.emplace_back([this] { work(); });
  }
  ~MyPool() {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    changed_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  void operator()(std::size_t count, const std::function<void(std::size_t)>& task) {
    std::unique_lock<std::mutex> lock(mutex_);
    task_ = &task;
    waiting_ = unfinished_ = count;
    changed_.notify_all();
    changed_.wait(lock, [&] { return unfinished_ == 0; });
  }

 private:
  void work() {
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return closing_ || waiting_ > 0; });
      if (closing_) return;
      const std::size_t index = --waiting_;
      lock.unlock();
      (*task_)(index);
      lock.lock();
      if (--unfinished_ == 0) changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void(std::size_t)>* task_ = nullptr;
  std::size_t waiting_ = 0, unfinished_ = 0;
  bool closing_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace

int main() {
  constexpr std::size_t tokens = 1024, hidden = 768;
  std::vector<MyHalf> x(tokens * hidden), alone(x.size()), pooled(x.size());
  for (std::size_t i = 0; i < x.size(); ++i)
    x[i].raw = static_cast<std::uint16_t>(0x3c00 + i % 1021);
  const auto rows = [&](std::vector<MyHalf>& buffer) {
    return nk::view_as<nk::float16>(buffer.data(), {tokens, hidden});
  };

  constexpr nk::RMSNorm<nk::float16> rms{1e-6};
  MyPool pool(3);
  rms(rows(x), nk::none, rows(alone));
  rms(rows(x), nk::none, rows(pooled), nk::on(pool));

  const bool same = std::memcmp(alone.data(), pooled.data(), x.size() * sizeof(MyHalf)) == 0;
  std::printf("The first value went from 0x%04x to 0x%04x. Three threads and one gave %s bits.\n",
              x[0].raw, pooled[0].raw, same ? "the same" : "different");
  return same ? 0 : 1;
}
