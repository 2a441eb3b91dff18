#include "harness/data.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace bench {
namespace {

double element(const Job& job, const void* tensor, Index i) {
  return with_type(job.dtype, [&](auto type) {
    return static_cast<double>(static_cast<const decltype(type)*>(tensor)[i]);
  });
}

// Gaussians that repeat after a prime number of elements, so that no two rows are the same.
void fill(const Job& job, void* tensor, Index count, double mean, double spread, unsigned seed) {
  constexpr Index period = 100003;
  std::mt19937 engine(seed);
  std::normal_distribution<float> gaussian(static_cast<float>(mean), static_cast<float>(spread));
  with_type(job.dtype, [&](auto type) {
    using T = decltype(type);
    T* const values = static_cast<T*>(tensor);
    for (Index i = 0; i < std::min(count, period); ++i)
      values[i] = static_cast<T>(gaussian(engine));
    for (Index i = period; i < count; i += period)
      std::copy_n(values, std::min(period, count - i), values + i);
  });
}

Index group_count(const Job& job) {
  return job.rows * (job.is_group() ? channel_groups : job.inner);
}

struct Group {
  std::vector<Index> at;       // the offset of each member
  std::vector<Index> channel;  // and of its parameters
  std::vector<double> n;
  double mean = 0;
  double rstd = 0;
};

double silu(double z) { return z / (1 + std::exp(-z)); }

double rounded(const Job& job, double value) {
  return with_type(job.dtype, [&](auto type) {
    using T = decltype(type);
    return static_cast<double>(
        static_cast<T>(static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(value)));
  });
}

double source(const Job& job, Index i) {
  const double x = element(job, job.x, i);
  if (job.op == Op::gate_rms) return x * silu(element(job, job.other, i));
  if (job.tensors_written() == 1) return x;
  const double gate = job.op == Op::add_rms ? 1 : element(job, job.weight, i % job.width);
  return rounded(job, gate * x + element(job, job.other, i));
}

void normalize(const Job& job, Index index, Group& group) {
  const Index per_row = group_count(job) / job.rows;
  const Index channels = job.is_group() ? job.width / channel_groups : job.width;
  const Index first = job.is_group() ? index % per_row * channels : 0;
  const Index positions = job.is_group() ? job.inner : 1;
  const Index start =
      index / per_row * job.width * job.inner + (job.is_group() ? 0 : index % per_row);
  group.at.clear();
  group.channel.clear();
  group.n.clear();
  for (Index c = first; c < first + channels; ++c) {
    for (Index position = 0; position < positions; ++position) {
      group.at.push_back(
          start + (job.has_channels_last() ? position * job.width + c : c * job.inner + position));
      group.channel.push_back(c);
      group.n.push_back(source(job, group.at.back()));
    }
  }
  const auto count = static_cast<double>(group.n.size());
  group.mean = job.is_centred() ? std::accumulate(group.n.begin(), group.n.end(), 0.0) / count : 0;
  for (double& value : group.n) value -= group.mean;
  const double squares = std::inner_product(group.n.begin(), group.n.end(), group.n.begin(), 0.0);
  group.rstd = 1 / std::sqrt(squares / count + job.epsilon);
  for (double& value : group.n) value *= group.rstd;
}

std::vector<double> exact_output(const Job& job, const Group& group) {
  const std::size_t count = group.n.size();
  std::vector<double> result(count);
  double mean = 0;
  double projection = 0;
  for (std::size_t k = 0; k < count; ++k) {
    const double weight =
        element(job, job.weight, group.channel[k]) + (job.op == Op::gemma ? 1 : 0);
    const double bias = job.is_centred() ? element(job, job.bias, group.channel[k]) : 0;
    result[k] = job.is_backward() ? element(job, job.other, group.at[k]) * weight
                                  : group.n[k] * weight + bias;
    if (job.is_centred()) mean += result[k] / static_cast<double>(count);
    projection += result[k] * group.n[k] / static_cast<double>(count);
  }
  for (std::size_t k = 0; job.is_backward() && k < count; ++k) {
    result[k] = group.rstd * (result[k] - mean - group.n[k] * projection);
  }
  return result;
}

void apply_step(const Job& job, const Group& group, std::vector<double>& y) {
  const Index half = job.width / 2, table = group.at[0] / job.width / job.heads * job.width;
  for (Index k = 0; job.op == Op::rms_rope && k < half; ++k) {
    const double a = y[k], b = y[k + half];
    const double cos = element(job, job.other, table + k),
                 sin = element(job, job.other, table + half + k);
    y[k] = a * cos - b * sin, y[k + half] = b * cos + a * sin;
  }
  for (std::size_t k = 0; k < y.size(); ++k) {
    if (job.op == Op::rms_plus) y[k] += element(job, job.other, group.at[k]);
    if (job.op == Op::rms_gate) y[k] *= silu(element(job, job.other, group.at[k]));
    if (job.ends_in_silu()) y[k] = silu(y[k]);
  }
}

void save_statistics(const Job& job) {
  Group group;
  for (Index index = 0; index < group_count(job); ++index) {
    normalize(job, index, group);
    if (job.dtype == Dtype::f64) {
      static_cast<double*>(static_cast<void*>(job.mean))[index] = group.mean;
      static_cast<double*>(static_cast<void*>(job.rstd))[index] = group.rstd;
    } else {
      job.mean[index] = static_cast<float>(group.mean);
      job.rstd[index] = static_cast<float>(group.rstd);
    }
  }
}

}  // namespace

void* Data::allocate(Index bytes) {
  constexpr Index line = 64;
  buffers_.push_back(std::make_unique<char[]>(bytes + 2 * line));
  char* const start = buffers_.back().get();
  return start + (0 - reinterpret_cast<std::uintptr_t>(start)) % line + misalignment_;
}

Data::Data(Job& job, Index misalignment) : misalignment_(misalignment) {
  unsigned seed = 0;
  const auto input = [&](Index count, double mean, double spread) {
    void* const tensor = allocate(count * job.element_bytes());
    fill(job, tensor, count, mean, spread, ++seed);
    return tensor;
  };
  job.x = input(job.size(), job.offset, 1);
  job.other = input(job.tensors_read() > 1 || job.op == Op::rms_rope ? job.size() / job.heads
                                                                     : job.width * job.outputs,
                    0, job.op == Op::rms_rope ? 0.5 : 1);
  job.weight = input(job.width, 1, 0.2);
  job.bias = input(std::max(job.width, job.outputs), 0, 0.2);
  job.out = allocate(std::max(job.size(), job.rows * job.outputs) * job.element_bytes());
  job.side =
      allocate(job.op >= Op::add_rms ? job.size() * std::max<Index>(job.element_bytes(), 4) : 0);
  job.dweight = allocate(job.width * job.element_bytes());
  job.dbias = allocate(job.width * job.element_bytes());
  job.mean = static_cast<float*>(allocate(group_count(job) * Index{sizeof(double)}));
  job.rstd = static_cast<float*>(allocate(group_count(job) * Index{sizeof(double)}));
  if (job.is_backward()) save_statistics(job);
}

void spoil_output(const Job& job) { std::memset(job.out, 0xff, job.size() * job.element_bytes()); }

double error_of(const Job& job) {
  if (!job.writes_tensor() && job.op != Op::rms_read) return -1;
  constexpr Index samples = 32;
  double worst = 0;
  Group group;
  for (Index sample = 0; sample < std::min(samples, group_count(job)); ++sample) {
    normalize(
        job, group_count(job) <= samples ? sample : (group_count(job) - 1) * sample / (samples - 1),
        group);
    std::vector<double> exact = exact_output(job, group);
    apply_step(job, group, exact);
    for (std::size_t k = 0; k < exact.size(); ++k) {
      const double error =
          std::abs(element(job, job.out, group.at[k]) - exact[k]) / (1 + std::abs(exact[k]));
      if (std::isnan(error)) return error;
      worst = std::max(worst, error);
    }
  }
  return worst;
}

}  // namespace bench
