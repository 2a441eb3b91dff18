// The sink that multiplies normalized rows by a matrix, one panel of rows at a time.
#pragma once

#include "normkit/detail/call/forward.hpp"
#include "normkit/detail/eigen/views.hpp"

namespace normkit::detail {

// Lvalues are referred to, and rvalues, such as blocks and transposes, are kept.
template <class Matrix, class Bias, class Out> struct ProductSink : Fusion {
  Matrix matrix;
  Bias bias;
  mutable std::conditional_t<std::is_reference_v<Out>, Eigen::Block<std::remove_reference_t<Out>>,
                             Out>
      out;
};

inline namespace NORMKIT_BUILD {

// Checks the norm's own operands with y, the matrix and its bias beside them.
inline void check_product(Operands& operands, const Geometry& geometry, Index element_bytes,
                          const Operand& matrix, const Operand& bias, const Operand& y) {
  const char* const who = geometry.who;
  const Layout& x = *geometry.x;
  if (x.rank > 2 || geometry.first != x.rank - 1) {
    fail(who,
         "x has shape %s and axes %d to %d, but a product needs [tokens, features] and the last "
         "axis",
         shape_text(x).chars, geometry.first, geometry.last);
  }
  const Index outputs = matrix.layout->extent[1];
  if (matrix.layout->extent[0] != geometry.width) {
    fail(who, "the matrix has shape %s, but x %s needs %" PRId64 " rows",
         shape_text(*matrix.layout).chars, shape_text(x).chars, geometry.width);
  }
  if (y.layout->extent[0] != geometry.groups || y.layout->extent[1] != outputs) {
    fail(who, "y has shape %s, but the product needs [%" PRId64 ", %" PRId64 "]",
         shape_text(*y.layout).chars, geometry.groups, outputs);
  }
  if (bias.layout != nullptr && bias.layout->size != outputs) {
    fail(who, "the product's bias has shape %s, but the matrix needs [%" PRId64 "]",
         shape_text(*bias.layout).chars, outputs);
  }
  check_shapes(operands, geometry);
  for (const Operand* operand : {&y, &bias, &matrix}) {
    if (operand->layout == nullptr) continue;
    const bool is_y = operand == &y;
    operands.append(
        *operand, {element_bytes, 0, Storage::wide, is_y ? Shape::like_x : Shape::parameter, is_y},
        is_y               ? "y"
        : operand == &bias ? "the product's bias"
                           : "the matrix",
        Pass::write);
    check_pointer(who, operands.of[operands.count - 1]);
  }
  check_overlaps(who, operands);
}

// A visitor that narrows the operands of a call on [tokens, features] to some of the tokens.
struct RowSlice : SkipsNone {
  using SkipsNone::operator();
  Index first;
  Index count;
  int used = 0;
  Layout layouts[most_operands];

  RowSlice(Index first_row, Index rows) : first(first_row), count(rows) {}

  template <class T, Shape Kind, bool Optional>
  void operator()(Tensor<T, Kind, Optional>& tensor, const char*, Pass) {
    if (!tensor.is_present()) return;
    const Layout& layout = *tensor.layout;
    constexpr bool per_group = Kind == Shape::per_group;
    if (!per_group && (layout.rank == 1 || layout.extent[0] == 1)) return;
    layouts[used] = per_group ? line_layout(count)
                              : strided_layout({2, {count, layout.extent[1]}},
                                               {2, {layout.stride[0], layout.stride[1]}});
    tensor.data = static_cast<char*>(tensor.data) +
                  first * (per_group ? 1 : layout.stride[0]) * Index{sizeof(T)};
    tensor.layout = &layouts[used++];
  }
};

// Panels of equal size, chosen by the shape alone.
inline Index panel_count(Index tokens, Index row_bytes, Index outputs) {
  const Index for_packing =
      lesser(tuning::panel_rows_per_column * outputs, tuning::most_panel_rows);
  const Index rows = greater(tuning::panel_bytes / greater<Index>(row_bytes, 1), for_packing);
  return divide_up(tokens, greater<Index>(rows, 1));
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

template <class Sink, class P, class E> void multiply_panel(const Sink& sink, P p, E extras,
                                                            Family family, const Settings& settings,
                                                            Index first, Index count) {
  using Real = typename P::Real;
  using Panel = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  RowSlice slice(first, count);
  p.visit(slice);
  extras.visit(slice);
  Tensor<const Moments, Shape::per_group, true> moments{extras.moments};
  slice(moments, "moments", Pass::write);
  extras.moments = moments;
  extras.executor.run = nullptr;

  const Index width = sink.matrix.rows();
  alignas(tuning::cache_line) Real on_stack[tuning::stash_elements];
  Panel on_heap(count * width > tuning::stash_elements ? count : 0, width);
  Eigen::Map<Panel> panel(on_heap.size() > 0 ? on_heap.data() : on_stack, count, width);
  const View<Real> normalized = p.source.x.layout->rank == 1 ? view(panel.data(), {width})
                                                             : view(panel.data(), {count, width});
  p.sink.y = {operand_of(normalized)};
  detail::run_any({&p, *p.source.x.layout, &describe<P>}, family, settings, extras, false);

  auto rows = sink.out.middleRows(first, count);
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
  const View<Real> y = matrix_view<Real>(sink.out);
  View<const Real> bias;
  if constexpr (!is_none<Bare<Bias>>) bias = matrix_view<Real>(sink.bias);
  auto extras = detail::extras_of<Kind, P>(options...);
  Operands operands;
  const Geometry geometry = checked_geometry(Kind, false, settings, *p.source.x.layout);
  describe<P>(&p, geometry, operands);
  extras.list(operands);
  check_product(operands, geometry, sizeof(Real), operand_of(matrix),
                is_none<Bare<Bias>> ? Operand{} : operand_of(bias), operand_of(y));
  if (extras.check_merged != nullptr) extras.check_merged(extras.moments, geometry);

  const Index tokens = geometry.groups;
  const Index panels = panel_count(tokens, geometry.width * Index{sizeof(Real)}, y.extent(1));
  const auto run_panel = [&](Index index) {
    const Index first = tokens * index / panels;
    detail::multiply_panel(sink, p, extras, Kind, settings, first,
                           tokens * (index + 1) / panels - first);
  };
  if (panels > 1 && extras.executor.run != nullptr)
    return run_tasks(extras.executor, panels, run_panel);
  for (Index index = 0; index < panels; ++index) run_panel(index);
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
