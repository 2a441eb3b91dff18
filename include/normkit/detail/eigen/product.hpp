// The sink that multiplies normalized rows by a matrix, one panel of rows at a time.
#pragma once

#include "normkit/detail/call/forward.hpp"
#include "normkit/detail/eigen/views.hpp"

namespace normkit::detail {

// Lvalues are referred to, and rvalues, such as blocks and transposes, are kept.
template <class Matrix, class Bias, class Out> struct ProductSink : Fusion {
  Matrix matrix;
  Bias bias;
  Changeable<Out> out;
};

inline namespace NORMKIT_BUILD {

// Checks the norm's own operands with y, the matrix and its bias beside them.
inline void check_product(Operands& operands, const Geometry& geometry, int element_bytes,
                          const Operand& matrix, const Operand& bias, const Operand& y) {
  const char* const who = geometry.who;
  const Layout& x = *geometry.x;
  if (x.rank > 2 || geometry.first != x.rank - 1)
    fail(who,
         "x has shape %s and axes %d to %d, but a product needs [tokens, features] and the last "
         "axis",
         shape_text(x).chars, geometry.first, geometry.last);
  const Index outputs = matrix.layout->extent[1];
  if (matrix.layout->extent[0] != geometry.width)
    fail(who, "the matrix has shape %s, but x %s needs %" PRId64 " rows",
         shape_text(*matrix.layout).chars, shape_text(x).chars, geometry.width);
  if (y.layout->extent[0] != geometry.groups || y.layout->extent[1] != outputs) {
    fail(who, "y has shape %s, but the product needs [%" PRId64 ", %" PRId64 "]",
         shape_text(*y.layout).chars, geometry.groups, outputs);
  }
  if (bias.layout != nullptr && bias.layout->size != outputs)
    fail(who, "the product's bias has shape %s, but the matrix needs [%" PRId64 "]",
         shape_text(*bias.layout).chars, outputs);
  check_shapes(operands, geometry);
  const int checked = operands.count;
  operands.append(y, {element_bytes, 0, Shape::like_x, true}, "y");
  operands.append(bias, {element_bytes, 0, Shape::parameter, false}, "the product's bias");
  operands.append(matrix, {element_bytes, 0, Shape::parameter, false}, "the matrix");
  for (int k = checked; k < operands.count; ++k) check_pointer(who, operands.of[k]);
  check_overlaps(who, operands);
}

// Panels of equal size, chosen by the shape alone.
inline Index panel_count(Index tokens, Index row_bytes, Index outputs) {
  if (row_bytes == 0) return lesser<Index>(tokens, 1);
  const Index packed = lesser(tuning::panel_rows_per_column * outputs, tuning::most_panel_rows);
  return divide_up(tokens, greater<Index>(greater(tuning::panel_bytes / row_bytes, packed), 1));
}

template <class Real, class Object> auto matrix_view(Object& object) {
  static_assert(
      is_stored_matrix<std::remove_const_t<Object>>(),
      "normkit: this Eigen expression has no storage, so evaluate it into a matrix first.");
  static_assert(
      std::is_same_v<std::remove_const_t<typename Object::Scalar>, Real>,
      "normkit: a product's matrix, bias and output must be float, or double for a double norm.");
  return view(object.data(), {object.rows(), object.cols()},
              {object.rowStride(), object.colStride()});
}

template <class... Parts> inline constexpr bool runs_itself<ProductSink<Parts...>> = true;

// The norm stores into a panel, which is absent until its rows are known.
template <class Real, class Matrix, class Bias, class Out>
Store<Tensor<Real, Shape::like_x, true>> sink_of(const ProductSink<Matrix, Bias, Out>&) {
  return {};
}

template <Family Kind, class Sink, class P, class E>
void multiply_panel(const Sink& sink, P p, E extras, const Settings& settings, Index first,
                    Index count) {
  using Real = typename P::Real;
  using Panel = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Index width = sink.matrix.rows();
  alignas(tuning::cache_line) Real on_stack[stash_elements<Real>];
  Panel on_heap(count * width > stash_elements<Real> ? count : 0, width);
  Eigen::Map<Panel> panel(on_heap.size() > 0 ? on_heap.data() : on_stack, count, width);
  // As a y of all the tokens, of which the call touches only its own.
  const Layout& x = *p.source.x.layout;
  const Layout all = x.rank == 1 ? line_layout(width) : dense_layout({2, {x.extent[0], width}});
  const std::uintptr_t y = address_of(panel.data(), -first * width * Index{sizeof(Real)});
  p.sink.last().y = {operand_of(with_bits<Real*>(y), 0, &all)};
  extras.only = {first, 1, count}, extras.executor = {};
  run_any(&describe<P>, &p, x, Kind, settings, extras, false, -1);

  auto rows = sink.out.value.middleRows(first, count);
  if constexpr (is_none<Bare<decltype(sink.bias)>>) {
    rows.noalias() = panel * sink.matrix;
  } else {
    rows.rowwise() = sink.bias.reshaped().transpose();
    rows.noalias() += panel * sink.matrix;
  }
}

template <Family Kind, class Matrix, class Bias, class Out, class P, class... Options>
void run_into(std::integral_constant<Family, Kind>, const ProductSink<Matrix, Bias, Out>& sink,
              P& p, const Settings& settings, const Options&... options) {
  using Real = typename P::Real;
  const View<const Real> matrix = matrix_view<Real>(sink.matrix);
  const View<Real> y = matrix_view<Real>(sink.out.value);
  View<const Real> bias;
  if constexpr (!is_none<Bare<Bias>>) bias = matrix_view<Real>(sink.bias);
  auto extras = detail::extras_of<Kind, P>(options...);
  OperandInfo room[most_operands];
  Operands operands(room);
  const Geometry geometry = checked_geometry(Kind, false, settings, *p.source.x.layout);
  describe<P>(&p, geometry, operands);
  extras.list(operands);
  check_product(operands, geometry, sizeof(Real), operand_of(matrix),
                is_none<Bare<Bias>> ? Operand{} : operand_of(bias), operand_of(y));

  const Index tokens = geometry.groups;
  const Index panels = panel_count(tokens, geometry.width * Index{sizeof(Real)}, y.extent(1));
  const auto run_panel = [&](Index index) {
    const Index first = tokens * index / panels, end = tokens * (index + 1) / panels;
    detail::multiply_panel<Kind>(sink, p, extras, settings, first, end - first);
  };
  if (panels > 1 && extras.executor.run != nullptr)
    return run_tasks(extras.executor, panels, run_panel);
  for (Index index = 0; index < panels; ++index) run_panel(index);
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
