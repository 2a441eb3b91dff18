// The benchmark's command line and its suites.
#pragma once

#include <map>

#include "harness/timing.hpp"

namespace bench {

using Options = std::map<std::string, std::string>;

// Has a value for every option. Google Benchmark's flags are there too where they were given, or
// have a default of ours. Throws for an unknown name.
Options parse(const std::vector<std::string>& arguments);

// The jobs refer to `options`.
std::vector<Job> jobs_for(const Options& options);
Method method_for(const Options& options);

}  // namespace bench
