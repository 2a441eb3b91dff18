// A job's buffers, and the error of a result against float64.
#pragma once

#include <memory>

#include "harness/job.hpp"

namespace bench {

class Data {
 public:
  // Allocates and fills the buffers, `misalignment` bytes past a cache line, and points `job` at
  // them.
  Data(Job& job, Index misalignment);

 private:
  void* allocate(Index bytes);

  std::vector<std::unique_ptr<char[]>> buffers_;
  Index misalignment_;
};

// Overwrites job.out with NaNs, so that one contender cannot pass on another's result.
void spoil_output(const Job& job);

// The largest |result - exact| / (1 + |exact|) in a sample of groups of job.out. It is NaN for a
// NaN result, and negative for a job whose output is not a normalized tensor.
double error_of(const Job& job);

}  // namespace bench
