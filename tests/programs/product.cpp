// nk::linear in a unit with OpenMP starts no thread, and a task that cannot allocate ends in an
// exception. It is linked with --wrap=malloc, as Eigen does not use operator new.
#include <cstdio>
#include <filesystem>
#include <normkit/eigen.hpp>

namespace {
bool is_out_of_memory = false;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void* __real_malloc(std::size_t);
extern "C" void* __wrap_malloc(std::size_t bytes) {
  return is_out_of_memory ? nullptr : __real_malloc(bytes);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

int main() {
  namespace nk = normkit;
  Eigen::setNbThreads(4);
  const Eigen::MatrixXf x = Eigen::MatrixXf::Random(3000, 256),
                        matrix = Eigen::MatrixXf::Random(256, 256);
  Eigen::MatrixXf alone(3000, 256), in_tasks(3000, 256);
  bool starves = false;
  const auto executor = [&](std::size_t count, const auto& task) {
    is_out_of_memory = starves;
    while (count > 0) task(--count);
    is_out_of_memory = false;
  };
  const nk::RMSNorm<float> rms{1e-6};
  const auto with_executor = [&] {
    rms(nk::view(x), nk::none, nk::linear(matrix, nk::none, in_tasks), nk::on(executor));
  };
  rms(nk::view(x), nk::none, nk::linear(matrix, nk::none, alone));
  with_executor();
  const auto threads = std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  std::printf("%td thread, %s bits", threads, alone == in_tasks ? "the same" : "other");
  try {
    starves = true;
    with_executor();
  } catch (const std::bad_alloc&) {
    std::puts(", and bad_alloc arrives");
  }
}
