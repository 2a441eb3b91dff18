// Watches the global operator new of the calling thread.
#pragma once

#include <cstdint>

namespace test {

// Counts from its construction on.
class AllocationCount {
 public:
  AllocationCount();
  std::int64_t calls() const;
  std::int64_t bytes() const;

 private:
  std::int64_t calls_before_;
  std::int64_t bytes_before_;
};

void fail_next_allocation();

}  // namespace test
