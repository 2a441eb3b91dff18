// Times all contenders on one job.
#pragma once

#include "harness/job.hpp"
#include "harness/relay.hpp"

namespace bench {

struct Method {
  Index misalignment = 0;
  bool variants = false;
  std::vector<std::string> only;  // the contenders' names; empty for all
};

struct Timing {
  const Contender* contender;
  double seconds = 0;  // the median for one call
  double spread = 0;   // the interquartile range over that
  double error = -1;   // as error_of gives it
  bool may_be_wrong = false;
};

struct Cell {
  Job job;
  std::size_t matches = 0;      // the contenders that have the job and pass the filter
  std::vector<Timing> timings;  // none where they were only listed

  // Null where no contender of that kind has the job.
  const Timing* fastest(Kind kind) const;
};

Cell measure(const Job& wanted, const Method& method, Relay& display, Relay* file);

}  // namespace bench
