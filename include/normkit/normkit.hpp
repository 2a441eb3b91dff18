// normkit: normalization kernels for CPUs. This header holds everything but the optional
// <normkit/eigen.hpp>, <normkit/openmp.hpp> and <normkit/shards.hpp>.
#pragma once

#include "normkit/group_norm.hpp"
#include "normkit/layer_norm.hpp"
#include "normkit/rms_norm.hpp"
#include "normkit/scale_norm.hpp"
#include "normkit/version.hpp"

namespace normkit {
inline namespace NORMKIT_BUILD {

/// The instruction set in use: "avx512", "avx2", "avx", "sse2", "neon", "wasm" or "scalar".
inline const char* backend() { return detail::backend_name(); }

}  // namespace NORMKIT_BUILD
}  // namespace normkit
