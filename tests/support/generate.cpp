#include "support/generate.hpp"

#include <cmath>

namespace test {
namespace {

Shape random_shape(Random& random) {
  Shape shape(random.one_in(10) ? 1 + random.below(8) : 1 + random.below(4));
  Index room = random.one_in(10) ? 30000 : 3000;
  for (Index& extent : shape) {
    extent = 1 + random.below(std::min(room, random.pick<Index>({3, 8, 20, 70, 300, 5000})));
    room = std::max<Index>(room / extent, 2);
  }
  std::rotate(shape.begin(), shape.begin() + random.below(static_cast<Index>(shape.size())),
              shape.end());
  return shape;
}

void choose_axes(Problem& p, Shape& shape, Random& random) {
  const auto rank = static_cast<int>(shape.size());
  if (p.norm == Norm::group) {
    p.first = random.pick({1, -1});
    p.channel_groups = 1 + random.below(6);
    Index& channels = shape[p.first == 1 ? 1 : rank - 1];
    channels = p.channel_groups * (1 + channels / p.channel_groups);
  } else if (!random.one_in(3)) {
    p.first = static_cast<int>(random.below(rank));
    p.last = p.first + static_cast<int>(random.below(rank - p.first));
    if (random.one_in(2)) p.last -= rank;
  }
}

Shape repeating_shape(const Shape& shape, Random& random) {
  Shape result = shape;
  for (Index& extent : result) extent = random.one_in(2) ? 1 : extent;
  return result;
}

// Gives each index of the first axis that is not normalized its own kind of values.
void fill_hostile(const Problem& p, Random& random) {
  const auto kind = [&] {
    return static_cast<Kind>(random.below(static_cast<Index>(Kind::count)));
  };
  const int last = static_cast<int>(p.x.shape.size()) - 1;
  const int axis = p.axis(p.first) > 0 ? 0 : last;
  if (axis == last && p.axis(p.last) == last) return fill_as(kind(), p.x, random);
  for (Index i = 0; i < p.x.shape[axis]; ++i) {
    if (random.one_in(2)) fill_as(kind(), p.x.slice(axis, i, 1), random);
  }
}

}  // namespace

void fill_as(Kind kind, const Tensor& group, Random& random) {
  const int range = group.dtype == Dtype::f64 ? 1020 : group.dtype == Dtype::f16 ? 13 : 125;
  const auto power = [&](Index from, Index to) {
    return std::ldexp(1.0L, static_cast<int>(from + random.below(to - from + 1)));
  };
  const auto set_one = [&](Exact value) {
    Values values = group.values();
    values[random.below(group.size())] = value;
    group.fill(values);
  };
  const Exact size =
      kind == Kind::tiny ? power(-range + 30 * (range / 100), -range / 3) : power(range / 3, range);
  const Exact digits = power(3, group.dtype == Dtype::f64 ? 50 : 13);
  const Exact other = 1 + random.bell() / 4;
  switch (kind) {
    case Kind::shifted: random.fill(group, random.bell()); break;
    case Kind::far_shifted:
      random.fill(group, -digits * other, random.one_in(2) ? 1 : 0x1p-9L);
      break;
    case Kind::outlier:
      random.fill(group);
      set_one(3000);
      break;
    case Kind::shifted_outlier:
      random.fill(group, other, 0x1p-10L);
      set_one(static_cast<Exact>(2 + random.below(120)));
      break;
    case Kind::constant: group.fill({other * power(-range / 2, range)}); break;
    case Kind::two_values: group.fill({other, other * -0.125L, other}); break;
    case Kind::huge_shifted: random.fill(group, size, size / digits); break;
    case Kind::huge:
    case Kind::tiny: random.fill(group, 0, size); break;
    case Kind::not_finite: set_one(random.pick<Exact>({NAN, HUGE_VALL, -HUGE_VALL})); break;
    default: random.fill(group);
  }
}

Problem random_problem(Random& random, const std::function<void(Problem&, Shape&)>& adjust) {
  Problem p;
  Shape shape = random_shape(random);
  p.norm = random.pick({Norm::layer, Norm::layer, Norm::rms, Norm::scale,
                        shape.size() > 1 ? Norm::group : Norm::rms});
  p.types = all_types[random.below(std::size(all_types))];
  p.epsilon = random.pick({1e-5, 1e-6, 1e-12, 1e-30});
  p.round_before_weight = random.one_in(4);
  p.one_plus_weight = random.one_in(4);
  p.reads_statistics = random.one_in(2);
  choose_axes(p, shape, random);
  if (adjust) adjust(p, shape);
  p = with_tensors(p, random.tensor(p.types.x, shape), random);

  if (p.norm != Norm::scale && random.one_in(3)) {
    p.weight = random.tensor(p.types.parameter, repeating_shape(shape, random), 1, 0.25);
    p.dweight = p.weight.like(p.types.parameter);
  }
  if (p.centred() && random.one_in(3)) {
    p.bias = random.tensor(p.types.parameter, repeating_shape(shape, random), 0, 0.5);
    p.dbias = p.bias.like(p.types.parameter);
  }
  if (p.one_plus_weight) random.fill(p.weight, 0, 0.25);
  if (random.one_in(3)) random.fill(p.dy, 1, 0x1p-6L);
  if (p.types.parameter == real_for(p.types.x)) {
    p.accumulate = random.one_in(4);
    for (const Tensor& gradient : {p.dweight, p.dbias}) random.fill(gradient);
    if (random.one_in(4)) {
      p.added_gradient = random.tensor(p.types.out, shape);
      p.dresidual = p.dx.like(p.types.x);
      p.alpha = 1.5;
    }
  }
  for (Tensor* optional : {&p.weight, &p.bias, &p.dx, &p.dweight, &p.dbias}) {
    if (random.one_in(10)) *optional = Tensor();
  }

  const bool shared_layout = random.one_in(2);
  const Shape common = random.one_in(2) ? p.x.strides : random.strides(shape, false);
  for (Tensor* tensor : {&p.x, &p.dy, &p.added_gradient, &p.weight, &p.bias, &p.y, &p.dx,
                         &p.dresidual, &p.dweight, &p.dbias}) {
    if (!*tensor || (shared_layout && tensor->shape != shape)) continue;
    const bool input =
        tensor == &p.x || tensor == &p.dy || tensor == &p.weight || tensor == &p.bias;
    const Shape strides = shared_layout ? common : random.strides(tensor->shape, input);
    *tensor = Tensor(tensor->dtype, tensor->shape, strides).fill(tensor->values());
  }
  if (random.one_in(2)) fill_hostile(p, random);
  return p;
}

}  // namespace test
