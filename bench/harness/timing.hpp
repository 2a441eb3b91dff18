// Times all contenders on one job.
#pragma once

#include "harness/job.hpp"

namespace bench {

struct Method {
  int repetitions = 9;
  Index misalignment = 0;
  bool variants = false;
  std::vector<std::string> only;  // the contenders' names; empty for all
};

struct Timing {
  const Contender* contender;
  double seconds;  // the median for one call
  double error;    // as error_of gives it
};

struct Cell {
  Job job;
  std::vector<Timing> timings;

  // Null where no contender of that kind has the job.
  const Timing* fastest(Kind kind) const;
};

Cell measure(Job job, const Method& method);

}  // namespace bench
