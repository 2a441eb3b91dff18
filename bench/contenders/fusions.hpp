// normkit's fused calls, and the separate steps that they replace.
#pragma once

#include "harness/job.hpp"

namespace bench {

Run prepare_fusion(const Job& job);

// rms(x) in fp32, into job.side.
void normalize_to_floats(const Job& job);

// The unfused neighbours of the norm, built for this machine.
void add_step(const Job& job);       // into job.side
void gate_step(const Job& job);      // into job.side
void quantize_step(const Job& job);  // from the floats in job.side

}  // namespace bench
