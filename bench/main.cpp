// The benchmark's command line and its suites.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>
#include <normkit/normkit.hpp>
#include <sstream>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "harness/report.hpp"

namespace bench {
namespace {

const char* const usage = R"(Times normkit beside every other contender that was built.

  --suite NAME        a set of the options below (default: grid); later options change it
  --ops LIST          layer, rms, llama, gemma, layer_backward, rms_backward, group_nchw,
                      group_nhwc, add_rms, gate_rms, gated_add_layer, rms_plus, rms_gate, rms_rope,
                      group_nchw_silu, group_nhwc_silu, rms_int8, rms_q8_0, rms_q8_k, rms_linear,
                      rms_read, checks
  --shapes LIST       ROWSxWIDTH, NxCxHW for axis 1, or TOKENSxWIDTHxOUTPUTS for rms_linear;
                      rms_rope splits a width into heads of 128 where it can
  --dtypes LIST       f32, f64, f16, bf16
  --threads LIST      thread counts
  --caches LIST       hot, or cold: each call alone, after 4 MiB have gone through the caches
  --means LIST        means of x, whose spread is 1
  --only LIST         the contenders to time beside normkit
  --variants 1        also time other builds and uses of normkit
  --misalign BYTES    start every buffer this far past a cache line (a multiple of 8 below 64)
  --repetitions N     turns for each contender; the median is shown
  --output PREFIX     write PREFIX.md and PREFIX.svg (default: results)

Lists are separated by commas. Suites:)";

using Options = std::map<std::string, std::string>;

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
         "64x1601,8x12289,4x100000"},
        {"dtypes", "f32,bf16"}}},
      {"layouts",
       {{"ops", "layer,layer_backward,group_nchw,group_nhwc"},
        {"shapes", "8x96x3136,1x768x500,8x768x49"},
        {"dtypes", "f32,bf16"}}},
      {"fusions",
       {{"ops",
         "add_rms,gate_rms,gated_add_layer,rms_plus,rms_gate,rms_rope,rms_int8,rms_q8_0,rms_q8_k"},
        {"dtypes", "f32,bf16"}}},
      {"images",
       {{"ops", "group_nchw,group_nhwc,group_nchw_silu,group_nhwc_silu"},
        {"shapes", "2x1280x64,2x1280x256,2x640x1024,2x320x4096,16x320x4096"},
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
      {"builds",
       {{"dtypes", "f32,bf16"}, {"only", "run-time avx2,-march=haswell,-march=native,sse2"}}},
      {"overhead", {{"ops", "checks,layer"}, {"shapes", "1x16"}, {"dtypes", "f32"}}},
      {"means",
       {{"ops", "layer"}, {"shapes", "32x4096"}, {"dtypes", "f32"}, {"means", "0,10,100,1e4,1e6"}}},
  };
  return all;
}

Options parse(const std::vector<std::string>& arguments) {
  Options options = {{"suite", "grid"},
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
                     {"output", "results"}};
  Options given;
  for (std::size_t k = 0; k < arguments.size(); k += 2) {
    const std::string name = arguments[k].rfind("--", 0) == 0 ? arguments[k].substr(2) : "";
    if (options.count(name) == 0) throw std::invalid_argument("unknown option " + arguments[k]);
    if (k + 1 == arguments.size()) throw std::invalid_argument(arguments[k] + " needs a value");
    given[name] = arguments[k + 1];
  }
  const auto suite = suites().find(given.count("suite") > 0 ? given["suite"] : "grid");
  if (suite == suites().end()) throw std::invalid_argument("unknown suite " + given["suite"]);
  given.insert(suite->second.begin(), suite->second.end());
  given.merge(options);
  return given;
}

std::vector<std::string> split(const std::string& text, char separator = ',') {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

template <class Number> Number number(const std::string& text, Number least, Number most) {
  std::istringstream stream(text);
  Number value{};
  if (stream >> value && stream.eof() && value >= least && value <= most) return value;
  std::ostringstream message;
  message << "'" << text << "' is not a number from " << least << " to " << most;
  throw std::invalid_argument(message.str());
}

template <class Enum> Enum named(const std::vector<std::string>& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::invalid_argument("unknown name " + name);
  return static_cast<Enum>(found - names.begin());
}

Job job_for(Op op, Dtype dtype, const std::string& shape) {
  std::vector<Index> extents;
  for (const std::string& part : split(shape, 'x'))
    extents.push_back(number<Index>(part, 1, 1 << 30));
  Job job{op, dtype, 0, 0};
  const bool three = op == Op::rms_linear || job.is_group();
  if (extents.size() != (three ? 3U : 2U) && !(extents.size() == 3 && op <= Op::rms_backward)) {
    throw std::invalid_argument("the shape " + shape + " has the wrong rank for " +
                                op_names[static_cast<int>(op)]);
  }
  job.rows = extents[0];
  job.width = extents[1];
  if (extents.size() == 3) (op == Op::rms_linear ? job.outputs : job.inner) = extents[2];
  if (op == Op::rms_rope && job.width % 128 == 0) job.heads = job.width / 128;
  job.rows *= job.heads, job.width /= job.heads;
  return job;
}

std::vector<Job> jobs_for(const Options& options) {
  std::vector<Job> jobs;
  for (const std::string& threads : split(options.at("threads"))) {
    for (const std::string& dtype : split(options.at("dtypes"))) {
      for (const std::string& op : split(options.at("ops"))) {
        for (const std::string& shape : split(options.at("shapes"))) {
          for (const std::string& mean : split(options.at("means"))) {
            jobs.push_back(
                job_for(named<Op>(op_names, op), named<Dtype>(dtype_names, dtype), shape));
            jobs.back().threads = number(threads, 1, 1024);
            jobs.back().offset = number(mean, -1e30, 1e30);
          }
        }
      }
    }
  }
  std::vector<Job> all;
  for (const std::string& caches : split(options.at("caches"))) {
    for (Job job : jobs) {
      job.cold = named<bool>({"hot", "cold"}, caches);
      all.push_back(job);
    }
  }
  if (all.empty()) throw std::invalid_argument("a list is empty");
  return all;
}

void save(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text)) throw std::runtime_error("cannot write " + path);
}

void run(const Options& options) {
  const std::vector<Job> jobs = jobs_for(options);
  const Method method{number(options.at("repetitions"), 1, 10000),
                      number<Index>(options.at("misalign"), 0, 63) / 8 * 8,
                      options.at("variants") != "0", split(options.at("only"))};
  std::cout << "normkit on " << normkit::backend()
            << ". Microseconds per call (error against float64).\n";
  std::vector<Cell> cells;
  std::string lines;
  for (const Job& job : jobs) {
    cells.push_back(measure(job, method));
    std::cout << "[" << cells.size() << "/" << jobs.size() << "] " << details(cells.back())
              << std::endl;
    lines += "- " + details(cells.back()) + "\n";
  }
  const std::string& output = options.at("output");
  std::cout << "\n" << summary(cells);
  save(output + ".md", summary(cells) + "\n" + lines);
  save(output + ".svg", chart(cells));
  std::cout << "Wrote " << output << ".md and " << output << ".svg\n";
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
#ifdef __GLIBC__
  // Freed memory stays with the process, so a peer that allocates its output gets no fresh pages.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (std::count(arguments.begin(), arguments.end(), "--help") > 0) {
      std::cout << bench::usage;
      for (const auto& suite : bench::suites()) std::cout << " " << suite.first;
      std::cout << "\n";
      return 0;
    }
    int own_arguments = 1;
    benchmark::Initialize(&own_arguments, argv);
    bench::run(bench::parse(arguments));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "normkit_bench: " << error.what() << " (see --help)\n";
    return 2;
  }
}
