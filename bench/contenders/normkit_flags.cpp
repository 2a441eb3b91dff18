// normkit without a choice at run time. Built with -march=native.
#include "contenders/normkit_calls.hpp"

namespace bench {
namespace {

Run prepare(const Job& job) {
  if (!has_variants(job)) return {};
  return {[&job] { call_variant(job, nk::on(nk::OpenMP{job.threads})); }};
}

const bool entered = enter({"-march=native", Kind::variant, prepare});

}  // namespace
}  // namespace bench
