// The sink that multiplies normalized rows by a matrix, one panel of rows at a time.
#pragma once

#include "normkit/detail/api/calls.hpp"
#include "normkit/detail/eigen/views.hpp"

namespace normkit::detail {

// Lvalues are referred to, and rvalues, such as blocks and transposes, are kept.
template <class Matrix, class Bias, class Out> struct ProductSink {
  Matrix matrix;
  Bias bias;
  mutable std::conditional_t<std::is_reference_v<Out>, Eigen::Block<std::remove_reference_t<Out>>,
                             Out>
      out;
};

inline namespace NORMKIT_BUILD {

// Checks the call with y, the matrix and its bias beside it.
inline void check_product(Call& call, const Operand& matrix, const Operand& bias,
                          const Operand& y) {
  const Geometry geometry = checked_geometry(call);
  const Layout& x = call.layout(role::x);
  if (x.rank > 2 || geometry.first != x.rank - 1) {
    fail(call.name(),
         "x has shape %s and axes %d to %d, but a product needs [tokens, features] and the last "
         "axis",
         shape_text(x).chars, geometry.first, geometry.last);
  }
  const Index outputs = matrix.layout->extent[1];
  if (matrix.layout->extent[0] != geometry.width) {
    fail(call.name(), "the matrix has shape %s, but x %s needs %" PRId64 " rows",
         shape_text(*matrix.layout).chars, shape_text(x).chars, geometry.width);
  }
  if (y.layout->extent[0] != geometry.groups || y.layout->extent[1] != outputs) {
    fail(call.name(), "y has shape %s, but the product needs [%" PRId64 ", %" PRId64 "]",
         shape_text(*y.layout).chars, geometry.groups, outputs);
  }
  if (bias.layout != nullptr && bias.layout->size != outputs) {
    fail(call.name(), "the product's bias has shape %s, but the matrix needs [%" PRId64 "]",
         shape_text(*bias.layout).chars, outputs);
  }
  const unsigned own = call.present;
  call.form.sink = Sink::product;
  for (const int which : {role::matrix, role::product_bias, role::out}) {
    const Operand& operand = which == role::matrix ? matrix : which == role::out ? y : bias;
    if (operand.layout == nullptr) continue;
    call.operand[which] = operand;
    call.present |= 1U << which;
    check_pointer(call, which);
  }
  check_overlaps(call);
  call.form.sink = Sink::plain;
  call.present = own;
  call.operand[role::matrix].data = call.operand[role::product_bias].data = nullptr;
}

// Some rows of a call on [tokens, features].
struct RowSlice {
  Call call;
  Layout layouts[role::all];

  RowSlice(const Call& whole, Index first, Index count) : call(whole) {
    call.executor.run = nullptr;
    for (int which = 0; which < role::all; ++which) {
      if (!call.has(which)) continue;
      const Layout& layout = call.layout(which);
      const bool per_group = which >= role::tensors;
      if (!per_group && (layout.rank == 1 || layout.extent[0] == 1)) continue;
      layouts[which] = per_group ? line_layout(count)
                                 : strided_layout({2, {count, layout.extent[1]}},
                                                  {2, {layout.stride[0], layout.stride[1]}});
      Operand& operand = call.operand[which];
      operand.data += first * (per_group ? 1 : layout.stride[0]) * operand.element_bytes;
      operand.layout = &layouts[which];
    }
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

template <class A, class Matrix, class Bias, class Out>
struct SinkParts<A, ProductSink<Matrix, Bias, Out>> {
  using Scalar = std::remove_const_t<typename Bare<Matrix>::Scalar>;
  static constexpr Sink kind = Sink::plain;
  static constexpr bool has_bias = !std::is_same_v<Bare<Bias>, None>;
  using Y = View<Scalar>;

  static const Bare<A>& hold(const Bare<A>& sink) { return sink; }

  template <class S> static void run(Call& call, const Bare<A>& sink) {
    using Real = typename S::Real;
    const View<const Real> matrix = matrix_view<Real>(sink.matrix);
    const View<Real> y = matrix_view<Real>(sink.out);
    View<const Real> bias;
    if constexpr (has_bias) bias = matrix_view<Real>(sink.bias);
    check_product(call, operand_of(matrix), has_bias ? operand_of(bias) : Operand{}, operand_of(y));

    const Index tokens = y.extent(0);
    const Index width = matrix.extent(0);
    const Index panels = panel_count(tokens, width * Index{sizeof(Real)}, y.extent(1));
    if (panels == 1) return multiply_panel<S>(call, sink, 0, tokens);

    check_arguments(call, checked_geometry(call));  // a later panel must find nothing to refuse
    const auto run_panel = [&](Index index) {
      const Index first = tokens * index / panels;
      const Index count = tokens * (index + 1) / panels - first;
      multiply_panel<S>(RowSlice(call, first, count).call, sink, first, count);
    };
    if (panels > 0 && call.executor.run != nullptr)
      return run_tasks(call.executor, panels, run_panel);
    for (Index index = 0; index < panels; ++index) run_panel(index);
  }

  // `call` is on these rows alone.
  template <class S, class PanelCall>
  static void multiply_panel(PanelCall&& call, const Bare<A>& sink, Index first, Index count) {
    using Panel = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    const Index width = sink.matrix.rows();
    alignas(tuning::cache_line) Scalar on_stack[tuning::stash_elements];
    Panel on_heap(count * width > tuning::stash_elements ? count : 0, width);
    Eigen::Map<Panel> panel(on_heap.size() > 0 ? on_heap.data() : on_stack, count, width);
    const View<Scalar> normalized = call.layout(role::x).rank == 1
                                        ? view(panel.data(), {width})
                                        : view(panel.data(), {count, width});
    detail::bind(call, role::out, normalized);
    execute<S>(call);

    auto rows = sink.out.middleRows(first, count);
    if constexpr (has_bias) {
      rows.rowwise() = sink.bias.reshaped().transpose();
      rows.noalias() += panel * sink.matrix;
    } else {
      rows.noalias() = panel * sink.matrix;
    }
  }
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
