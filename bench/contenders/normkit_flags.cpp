// normkit without a choice at run time. Built once for each -march, which BUILD_NAME repeats.
#include "contenders/normkit_calls.hpp"

namespace bench {
namespace {

Run prepare(const Job& job) {
  if (!has_variants(job)) return {};
  return {[&job] { call_variant(job, nk::on(nk::OpenMP{job.threads})); }};
}

const bool entered = enter({BUILD_NAME, Kind::variant, prepare});

}  // namespace
}  // namespace bench
