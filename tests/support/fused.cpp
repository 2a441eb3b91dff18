#include "support/fused.hpp"

#include "support/functors.hpp"

namespace test {
namespace {

template <class T, class Source, class Sink>
void call(const Problem& p, const Source& source, const Sink& sink) {
  using Real = typename TypeSet<T>::Real;
  const nk::Axes axes{p.first, p.last};
  const auto weight = p.weight.optional<const T>();
  const auto rstd = p.rstd.optional<Real>();
  with_executor(p, [&](const auto&... on) {
    if (p.norm == Norm::rms) {
      return with_conventions(nk::RMSNorm<T, nk::dynamic>{p.epsilon, axes}, p)(
          source, weight, sink, nk::stats(rstd), on...);
    }
    if constexpr (std::is_same_v<T, float>) {
      return with_conventions(nk::LayerNorm<T, nk::dynamic>{p.epsilon, axes}, p)(
          source, weight, p.bias.optional<const T>(), sink,
          nk::stats(p.mean.optional<Real>(), rstd), on...);
    }
    throw std::logic_error("this norm is not built for this dtype");
  });
}

template <class T, class Residual, class Sum>
void add_as(const Problem& p, const Tensor& residual, const Sum& sum) {
  call<T>(p, nk::add(p.x.view<const T>(), residual.view<const Residual>(), sum).alpha(p.alpha),
          p.y.view<T>());
}

}  // namespace

Dtype activation_type(AddTypes types) {
  return types < AddTypes::bf16 ? static_cast<Dtype>(types) : Dtype::bf16;
}

Dtype stream_type(AddTypes types) {
  return types == AddTypes::bf16_on_f32_stream ? Dtype::f32 : activation_type(types);
}

void forward_add(const Problem& p, AddTypes types, const Tensor& residual, const Tensor& sum) {
  if (types == AddTypes::bf16_on_f32_stream)
    return add_as<nk::bfloat16, float>(p, residual, sum.view<float>());
  if (types == AddTypes::bf16_without_sum)
    return add_as<nk::bfloat16, nk::bfloat16>(p, residual, nk::none);
  with_type(p.types.x, [&](auto type) {
    using T = decltype(type);
    add_as<T, T>(p, residual, sum.view<T>());
  });
}

void forward_gate(const Problem& p, const Tensor& z) {
  with_type(p.types.x, [&](auto type) {
    using T = decltype(type);
    call<T>(p, nk::silu_gate(p.x.view<const T>(), z.view<const T>()), p.y.view<T>());
  });
}

Quantized forward_int8(const Problem& p) {
  Quantized result{std::vector<std::int8_t>(p.x.size(), 77), {}};
  with_type(p.types.x, [&](auto type) {
    using T = decltype(type);
    std::vector<typename TypeSet<T>::Real> scales(p.groups(), 77);
    call<T>(p, p.x.view<const T>(),
            nk::quantize_int8(nk::view(result.values.data(), p.x.shape), scales));
    result.scales.assign(scales.begin(), scales.end());
  });
  return result;
}

Quantized forward_q8_0(const Problem& p) {
  std::vector<nk::BlockQ8_0> blocks(p.x.size() / 32, {nk::float16(77), {77}});
  with_type(p.types.x, [&](auto type) {
    using T = decltype(type);
    call<T>(p, p.x.view<const T>(), nk::quantize_q8_0(blocks));
  });
  Quantized result;
  for (const nk::BlockQ8_0& block : blocks) {
    result.values.insert(result.values.end(), std::begin(block.values), std::end(block.values));
    result.scales.push_back(block.scale);
  }
  return result;
}

std::vector<nk::BlockQ8_K> forward_q8_k(const Problem& p) {
  std::vector<nk::BlockQ8_K> blocks(p.x.size() / 256, {77, {77}, {77}});
  with_type(p.types.x, [&](auto type) {
    using T = decltype(type);
    if constexpr (!std::is_same_v<T, nk::float16>)
      call<T>(p, p.x.view<const T>(), nk::quantize_q8_k(blocks));
  });
  return blocks;
}

}  // namespace test
