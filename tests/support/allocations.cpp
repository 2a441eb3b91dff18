#include "support/allocations.hpp"

#include <cstdlib>
#include <new>
#include <utility>

namespace {

thread_local std::int64_t all_calls = 0;
thread_local std::int64_t all_bytes = 0;
thread_local bool next_fails = false;

}  // namespace

void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  ++all_calls;
  all_bytes += static_cast<std::int64_t>(bytes);
  return std::exchange(next_fails, false) ? nullptr : std::malloc(bytes > 0 ? bytes : 1);
}
void* operator new(std::size_t bytes) {
  void* const memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace test {

AllocationCount::AllocationCount() : calls_before_(all_calls), bytes_before_(all_bytes) {}
std::int64_t AllocationCount::calls() const { return all_calls - calls_before_; }
std::int64_t AllocationCount::bytes() const { return all_bytes - bytes_before_; }

void fail_next_allocation() { next_fails = true; }

}  // namespace test
