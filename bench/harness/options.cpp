#include "harness/options.hpp"

#include <algorithm>
#include <numeric>

#include "harness/report.hpp"

namespace bench {
namespace {

const std::map<std::string, Options>& suites() {
  static const std::map<std::string, Options> all = {
      {"grid", {}},
      {"calls",
       {{"ops", "layer,rms,llama,gemma"},
        {"shapes", "1x576,1x2048,1x4096,32x128,16x2048,128x768"},
        {"dtypes", "f32,bf16"},
        {"caches", "hot,cold"},
        {"only", "plain loop"}}},
      {"threads",
       {{"shapes", "128x768,512x4096,8192x4096"}, {"dtypes", "f32,bf16"}, {"threads", "2"}}},
      {"small-jobs",
       {{"shapes", "1x4096,16x768,64x1024,128x768,64x4096,128x4096,256x4096"},
        {"dtypes", "f32"},
        {"threads", "2"},
        {"only", "no executor,Eigen pool"}}},
      {"widths",
       {{"shapes",
         "8192x8,4096x13,4096x26,2048x33,2048x48,1024x80,1024x97,1024x144,512x255,256x385,"
         "64x1601,8x12289,4x100000,4x128,128x2048,8x2560,8x4096,64x5120"},
        {"dtypes", "f32,bf16"}}},
      {"layouts",
       {{"ops", "layer,layer_backward,group_nchw,group_nhwc"},
        {"shapes", "8x96x56x56,1x768x500,8x768x7x7"},
        {"dtypes", "f32,bf16"}}},
      {"fusions",
       {{"ops",
         "add_rms,gate_rms,gated_add_layer,rms_plus,rms_gate,rms_rope,rms_int8,rms_q8_0,rms_q8_k"},
        {"dtypes", "f32,bf16"}}},
      {"images",
       {{"ops", "group_nchw,group_nhwc,group_nchw_silu,group_nhwc_silu"},
        {"shapes", "2x1280x8x8,2x1280x16x16,2x640x32x32,2x320x64x64,16x320x64x64"},
        {"dtypes", "f32,bf16"}}},
      {"quantizers",
       {{"ops", "rms_q8_0,rms_q8_k"}, {"shapes", "1x2048,512x2048"}, {"dtypes", "f32"}}},
      {"product",
       {{"ops", "rms_linear"},
        {"dtypes", "f32"},
        {"shapes",
         "1x768x8,16x768x8,512x768x8,8192x768x8,8192x768x64,1x768x3072,16x768x3072,512x768x3072,"
         "8192x768x3072"}}},
      {"streaming",
       {{"ops", "rms_read"},
        {"dtypes", "f32"},
        {"variants", "1"},
        {"shapes", "256x4096,512x4096,768x4096,1024x4096,1536x4096,2048x4096,8192x4096"}}},
      {"scaling",
       {{"ops", "layer,layer_backward"},
        {"shapes", "8192x4096,81920x4096"},
        {"dtypes", "f32"},
        {"only", "streaming copy"}}},
      {"builds", {{"dtypes", "f32,bf16"}, {"only", "run-time avx2,-march=native,sse2"}}},
      {"overhead", {{"ops", "checks,layer"}, {"shapes", "1x16"}, {"dtypes", "f32"}}},
      {"means",
       {{"ops", "layer"}, {"shapes", "32x4096"}, {"dtypes", "f32"}, {"means", "0,10,100,1e4,1e6"}}},
  };
  return all;
}

// Short turns in a random order, so that a slow spell of the machine falls on all contenders alike.
Options defaults() {
  return {{"suite", "grid"},
          {"ops", "layer,rms,layer_backward,rms_backward"},
          {"shapes", "1x4096,4096x64,128x768,512x4096,8192x4096"},
          {"dtypes", "f32,bf16,f16"},
          {"threads", "1"},
          {"caches", "hot"},
          {"means", "0"},
          {"only", ""},
          {"variants", "0"},
          {"misalign", "0"},
          {"repetitions", "9"},
          {"output", "results"},
          {"benchmark_min_time", "0.004" SECONDS_SUFFIX},
          {"benchmark_enable_random_interleaving", "true"},
          {"benchmark_time_unit", "us"},
          {"benchmark_out_format", "json"}};
}

std::vector<std::string_view> split(std::string_view text, char separator = ',') {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start < text.size(); start += parts.back().size() + 1)
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  return parts;
}

template <class Number> Number number(std::string_view text, Number least, Number most) {
  std::istringstream stream{std::string(text)};
  Number value{};
  if (stream >> value && stream.eof() && value >= least && value <= most) return value;
  std::ostringstream message;
  message << "'" << text << "' is not a number from " << least << " to " << most;
  throw std::invalid_argument(message.str());
}

template <class Enum = int>
Enum named(const char* kind, const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string known;
  for (const std::string& each : names) known += (known.empty() ? "" : ", ") + each;
  throw std::invalid_argument(
      format("unknown %s '%s'. Known: %s", kind, std::string(name).c_str(), known.c_str()));
}

template <class Map> std::vector<std::string> keys(const Map& map) {
  std::vector<std::string> all;
  all.reserve(map.size());
  for (const auto& entry : map) all.push_back(entry.first);
  return all;
}

Job job_for(Op op, Dtype dtype, std::string_view shape) {
  std::vector<Index> extents;
  for (const std::string_view part : split(shape, 'x'))
    extents.push_back(number<Index>(part, 1, 1 << 30));
  Job job{op, dtype, 0, 0};
  job.shape = shape;
  const std::size_t least = op == Op::rms_linear || job.is_group() ? 3 : 2;
  const std::size_t most = job.is_group() || op <= Op::rms_backward ? 4 : least;
  if (extents.size() < least || extents.size() > most) {
    throw std::invalid_argument("the shape " + std::string(shape) + " has the wrong rank for " +
                                op_names[static_cast<int>(op)]);
  }
  job.rows = extents[0];
  job.width = extents[1];
  (op == Op::rms_linear ? job.outputs : job.inner) =
      std::accumulate(extents.begin() + 2, extents.end(), Index{1}, std::multiplies<>());
  if (op == Op::rms_rope && job.width % 128 == 0) job.heads = job.width / 128;
  job.rows *= job.heads, job.width /= job.heads;
  return job;
}

}  // namespace

Options parse(const std::vector<std::string>& arguments) {
  Options given;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    const std::string& argument = arguments[k];
    const std::size_t equals = argument.find('='), dashes = argument.rfind("--", 0) == 0 ? 2 : 0;
    const std::string name = argument.substr(dashes, equals - dashes);
    const bool is_googles = name.rfind("benchmark_", 0) == 0;
    if (!is_googles) named("option", keys(defaults()), name);
    if (equals != std::string::npos) {
      given[name] = argument.substr(equals + 1);
    } else if (k + 1 < arguments.size() && arguments[k + 1].rfind("--", 0) != 0) {
      given[name] = arguments[++k];
    } else if (is_googles) {
      given[name] = "true";
    } else {
      throw std::invalid_argument(argument + " needs a value");
    }
  }
  const std::string suite = given.count("suite") > 0 ? given["suite"] : "grid";
  named("suite", keys(suites()), suite);
  if (given.count("only") > 0) {
    std::vector<std::string> names;
    for (const Contender& contender : contenders()) names.push_back(contender.name);
    for (const std::string_view name : split(given["only"])) named("contender", names, name);
  }
  given.insert(suites().at(suite).begin(), suites().at(suite).end());
  given.merge(defaults());
  given.emplace("benchmark_repetitions", given["repetitions"]);
  number(given["benchmark_repetitions"], 1, 10000);
  return given;
}

std::vector<Job> jobs_for(const Options& options) {
  std::vector<Job> jobs;
  for (const std::string_view caches : split(options.at("caches"))) {
    for (const std::string_view threads : split(options.at("threads"))) {
      for (const std::string_view dtype : split(options.at("dtypes"))) {
        for (const std::string_view op : split(options.at("ops"))) {
          for (const std::string_view shape : split(options.at("shapes"))) {
            for (const std::string_view mean : split(options.at("means"))) {
              Job job = job_for(named<Op>("op", op_names, op),
                                named<Dtype>("dtype", dtype_names, dtype), shape);
              job.threads = number(threads, 1, 1024);
              job.offset = number(mean, -1e30, 1e30);
              job.caches = named<Caches>("state of the caches", cache_names, caches);
              jobs.push_back(job);
            }
          }
        }
      }
    }
  }
  if (jobs.empty()) throw std::invalid_argument("a list is empty");
  return jobs;
}

Method method_for(const Options& options) {
  const std::vector<std::string_view> only = split(options.at("only"));
  return {number<Index>(options.at("misalign"), 0, 63) / 8 * 8,
          options.at("variants") != "0",
          {only.begin(), only.end()}};
}

}  // namespace bench
