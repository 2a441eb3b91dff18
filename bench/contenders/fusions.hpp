// normkit's fused calls, and the separate steps that they replace.
#pragma once

#include "harness/job.hpp"

namespace bench {

Run prepare_fusion(const Job& job);

// The same for the jobs with a step, fused or as the plain call and a loop.
Run prepare_step(const Job& job, bool fused);

// rms(x) in fp32, into job.side.
void normalize_to_floats(const Job& job);

// The unfused neighbours of the norm, built for this machine.
void add_step(const Job& job);        // into job.side
void gate_step(const Job& job);       // into job.side
void gated_add_step(const Job& job);  // into job.side
void later_step(const Job& job);      // in place on job.out
void quantize_step(const Job& job);   // from the floats in job.side

}  // namespace bench
