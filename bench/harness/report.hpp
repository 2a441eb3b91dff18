// Tables and the chart.
#pragma once

#include "harness/format.hpp"
#include "harness/timing.hpp"

namespace bench {

inline const std::vector<std::string> op_names = {
    "layer",      "rms",      "layer_backward",  "rms_backward",    "group_nchw",
    "group_nhwc", "add_rms",  "gate_rms",        "gated_add_layer", "rms_plus",
    "rms_gate",   "rms_rope", "group_nchw_silu", "group_nhwc_silu", "rms_int8",
    "rms_q8_0",   "rms_q8_k", "rms_linear",      "rms_read",        "checks",
    "llama",      "gemma"};
inline const std::vector<std::string> dtype_names = {"f32", "f64", "f16", "bf16"};
inline const std::vector<std::string> cache_names = {"hot", "cold", "evicted"};

// The CPU, and normkit's backend.
std::string machine_text();
std::string job_text(const Job& job, char separator = ' ');
double gigabytes_per_second(const Job& job, double seconds);

// Every contender's time, spread and error, on one line.
std::string details(const Cell& cell);

// Markdown: normkit beside the fastest peer, other code and the floor, and then its mean leads.
std::string summary(const std::vector<Cell>& cells);

// A line for each result that fails the run.
std::string wrong_results(const std::vector<Cell>& cells);

// SVG: the throughput of normkit and its peers, for the first dtype and thread count.
std::string chart(const std::vector<Cell>& cells);

}  // namespace bench
