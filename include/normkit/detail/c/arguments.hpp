// From the structs of the C interface to pipelines. This checks only what C++ settles by its types.
#pragma once

#include "normkit/detail/c/pipelines.hpp"

NORMKIT_BEGIN_DETAIL
static_assert(NORMKIT_MAX_RANK == max_rank && NORMKIT_SCALE == int(Family::scale) &&
              NORMKIT_BF16 == int(Storage::bfloat16));

NORMKIT_INLINE bool is_float(normkit_dtype dtype) {
  return dtype >= NORMKIT_F32 && dtype <= NORMKIT_BF16;
}

NORMKIT_INLINE Operand operand_on(const void* data, const Layout& layout, Storage storage) {
  Operand result = operand_of(static_cast<const AnyFloat*>(data), 0, &layout);
  result.storage = storage;
  return result;
}

template <class Args>
NORMKIT_INLINE void read_share(const char* who, const Args& args, Executor& executor) {
  if (args.ith != 0 || args.nth != 0) executor.keep_to(who, args.ith, args.nth);
}

// Reads the arguments of one call, and keeps the layouts that its operands point to.
class ArgumentReader {
 public:
  Family family;
  const char* who;
  Settings settings;

  template <class Args> NORMKIT_INLINE ArgumentReader(const Args* args, bool backward) {
    who = backward ? "backward" : "forward";
    if (args == nullptr) fail(who, "args is a null pointer");
    if (args->norm < NORMKIT_LAYER || args->norm > NORMKIT_SCALE)
      fail(who, "norm is %d, but must be NORMKIT_LAYER, _RMS, _GROUP or _SCALE", args->norm);
    family = static_cast<Family>(args->norm);
    who = name_of(family, backward);
    const int first = args->first_axis != 0 ? args->first_axis : family == Family::group ? 1 : -1;
    settings = {args->epsilon,
                first,
                args->last_axis != 0 ? args->last_axis : first,
                args->groups,
                args->round_before_weight != 0,
                args->one_plus_weight != 0,
                args->clamp_norm != 0};
    refuse(family != Family::group && args->groups != 0, "groups");
    refuse(family == Family::group && args->last_axis != 0, "last_axis");
    refuse(family != Family::scale && settings.clamp_norm, "clamp_norm");
    refuse(!is_centred(family) && args->mean != nullptr, "mean");
  }
  ArgumentReader(const ArgumentReader&) = delete;

  NORMKIT_INLINE void refuse(bool is_given, const char* name) const {
    if (is_given) fail(who, "%s is given, but this call has no use for it", name);
  }

  // x must be read first.
  const Layout& x() const { return layouts_[0]; }

  NORMKIT_INLINE Operand required(const normkit_tensor& tensor, const char* name) {
    return operand_on(tensor.data, layout_of(tensor, name, false), Storage(tensor.dtype));
  }
  NORMKIT_INLINE Operand optional(const normkit_tensor& tensor, const char* name) {
    return tensor.data == nullptr ? Operand{} : required(tensor, name);
  }
  // For those that may be a parameter. One row as long as the normalized axis is a vector.
  NORMKIT_INLINE Operand parameter(const normkit_tensor& tensor, const char* name,
                                   bool is_required = false) {
    if (tensor.data == nullptr && !is_required) return {};
    return operand_on(tensor.data, layout_of(tensor, name, true), Storage(tensor.dtype));
  }
  NORMKIT_INLINE Operand weight(const normkit_tensor& tensor, const char* name) {
    Operand values = parameter(tensor, name);
    values.repeats = family == Family::scale;
    return values;
  }
  template <class T> Operand dense(const T* data, Index count) {
    return operand_of(data, 0, new (next_layout()) Layout(line_layout(count)));
  }
  NORMKIT_NOINLINE Operand per_group(const float* data, bool backward) {
    return dense(data, checked_geometry(family, backward, settings, x()).groups);
  }

  template <class Args> NORMKIT_INLINE void read_extras(const Args& args, Extras<float>& extras) {
    constexpr bool backward = std::is_same_v<Args, normkit_backward_args>;
    extras.ask_nothing(backward);
    if (args.mean != nullptr) extras.mean = {per_group(args.mean, backward)};
    if (args.rstd != nullptr) extras.rstd = {per_group(args.rstd, backward)};
    if (args.pool.run != nullptr)
      extras.executor = executor_on(&run_on_pool, &args.pool, args.pool.wakes_quickly != 0);
    read_share(who, args, extras.executor);
  }

 private:
  static void run_on_pool(const void* given, std::size_t count, const Task& task) {
    const auto& pool = *static_cast<const normkit_pool*>(given);
    pool.run(pool.context, count, task.run, task.work);
  }

  NORMKIT_INLINE void* next_layout() {
    if (used_ == most) fail(who, "the call has more than %d tensors", most);
    return layouts_ + used_++;
  }

  NORMKIT_INLINE bool is_vector(const normkit_tensor& tensor) const {
    const Index axis = settings.first_axis + (settings.first_axis < 0 ? x().rank : 0);
    return tensor.rank == 2 && tensor.extents[0] == 1 && axis > 0 && axis < x().rank &&
           tensor.extents[1] == x().extent[axis];
  }

  // A vector loses its first axis, whose stride still tells that strides were given. Returning the
  // whole operand would stall its copy.
  NORMKIT_NOINLINE const Layout& layout_of(const normkit_tensor& tensor, const char* name,
                                           bool may_be_vector) {
    const int skipped = may_be_vector && is_vector(tensor) ? 1 : 0;
    const int rank = tensor.rank - skipped;
    const Index* const extents = tensor.extents + skipped;
    const Index* const strides = tensor.strides + skipped;
    if (rank < 1 || rank > max_rank)
      fail(who, "%s has rank %d, but needs 1 to %d", name, rank, max_rank);
    if (!is_float(tensor.dtype))
      fail(who, "%s has dtype %d, but needs NORMKIT_F32, _F16 or _BF16", name, tensor.dtype);
    Layout& layout = *new (next_layout()) Layout(dense_layout(rank, extents));
    Index any = tensor.strides[0], unusual = 0;
    for (int axis = 0; axis < rank; ++axis)
      any |= strides[axis], unusual |= strides[axis] ^ layout.stride[axis];
    if (NORMKIT_UNLIKELY(any != 0 && unusual != 0)) set_strides(layout, strides);
    return layout;
  }

  static constexpr int most = most_in_pipeline + 2;
  Layout layouts_[most];
  int used_ = 0;
};

NORMKIT_NOINLINE inline void read_add(ArgumentReader& reader, const normkit_add& add,
                                      AnySource& source) {
  source.kept = {reader.optional(add.sum, "sum")};
  source.residual = {reader.parameter(add.residual, "residual", true)};
  source.bias = {reader.parameter(add.bias, "the bias of add")};
  source.gate = {reader.parameter(add.gate, "gate")};
  source.alpha = alpha_of(add.alpha == 0 ? 1 : add.alpha);
  source.rounding = add.unrounded != 0 ? Storage::wide : source.kept.storage;
}

NORMKIT_NOINLINE inline void read_steps(ArgumentReader& reader, const normkit_forward_args& args,
                                        ListedSink& sink) {
  if (args.steps == nullptr)
    fail(reader.who, "steps is a null pointer, but step_count is %zu", args.step_count);
  if (args.step_count > NORMKIT_MAX_STEPS)
    fail(reader.who, "step_count is %zu, but can be %d at most", args.step_count,
         NORMKIT_MAX_STEPS);
  for (std::size_t k = 0; k < args.step_count; ++k) {
    const normkit_step& given = args.steps[k];
    if (given.kind == 0) continue;
    ListedStep& step = sink.steps[sink.count++];
    switch (step.kind = given.kind) {
      case NORMKIT_PLUS:
      case NORMKIT_TIMES:
      case NORMKIT_TIMES_SILU:
        step.operand = {reader.parameter(given.operand, step.operand_name(), true)};
        break;
      case NORMKIT_SILU: break;
      case NORMKIT_ROPE:
        step.rope = rope_of<float>(AnyInput<Shape::table, false>{reader.required(given.cos, "cos")},
                                   AnyInput<Shape::table, false>{reader.required(given.sin, "sin")},
                                   given.interleaved != 0);
        break;
      default: fail(reader.who, "steps[%zu].kind is %d, which is no step", k, given.kind);
    }
  }
  if (sink.count == 1 && sink.steps[0].kind == NORMKIT_SILU)
    sink.direct.op.applies = true, sink.direct.rounding = sink.rounding;
}

NORMKIT_NOINLINE inline void read_quantizer(ArgumentReader& reader,
                                            const normkit_forward_args& args, ListedSink& sink) {
  normkit_tensor shape = args.y;
  shape.dtype = NORMKIT_F32;
  const Operand y = reader.required(shape, "y");
  if (sink.format == NORMKIT_I8) {
    sink.int8 = {{}, {y}, {reader.per_group(args.scales, false)}};
    return;
  }
  if (!y.layout->dense || !same_shape(*y.layout, reader.x()))
    fail(reader.who,
         "y has shape %s and strides %s, but blocks need the shape of x, %s, and no gaps",
         shape_text(*y.layout).chars, strides_text(*y.layout).chars, shape_text(reader.x()).chars);
  if (sink.format == NORMKIT_Q8_0)
    sink.q8_0 = {{}, {reader.dense(args.y.data, y.layout->size / sink.q8_0.run)}};
  if (sink.format == NORMKIT_Q8_K)
    sink.q8_k = {{}, {reader.dense(args.y.data, y.layout->size / sink.q8_k.run)}};
}

// Sets only the parts of `p` that are in use: clearing it would take a tenth of one token's time.
NORMKIT_INLINE void read_pipeline(ArgumentReader& reader, const normkit_forward_args& args,
                                  AnyForward<>& p) {
  AnySource& source = p.source;
  source.x = {reader.required(args.x, "x")};
  source.kept = {}, source.residual = source.bias = source.gate = {};
  source.alpha = alpha_of(1), source.rounding = Storage::wide;
  if (args.add != nullptr) read_add(reader, *args.add, source);

  reader.refuse(!is_centred(reader.family) && args.bias.data != nullptr, "bias");
  p.affine.weight = {{reader.weight(args.weight, "weight")},
                     offset_if(reader.settings.one_plus_weight)};
  p.affine.bias = {reader.parameter(args.bias, "bias")};
  p.affine.rounding = reader.settings.round_before_weight ? source.x.storage : Storage::wide;

  ListedSink& sink = p.sink;
  sink.direct.op.applies = false, sink.direct.rounding = Storage::wide;
  sink.format = args.y.dtype, sink.count = 0, sink.rounding = source.x.storage;
  if (args.step_count > 0) read_steps(reader, args, sink);
  reader.refuse(sink.format != NORMKIT_I8 && args.scales != nullptr, "scales");
  if (sink.format >= NORMKIT_I8 && sink.format <= NORMKIT_Q8_K)
    return read_quantizer(reader, args, sink);
  sink.direct.next.y = {reader.required(args.y, "y")};
}

inline void read_pipeline(ArgumentReader& reader, const normkit_backward_args& args,
                          AnyBackward<>& p) {
  reader.refuse(!is_centred(reader.family) && args.dbias.data != nullptr, "dbias");
  p.source.x = {reader.required(args.x, "x")};
  p.dy = {reader.required(args.dy, "dy")};
  p.weight = {{reader.weight(args.weight, "weight")}, offset_if(reader.settings.one_plus_weight)};
  p.input = {{reader.optional(args.add_gradient, "the added gradient")},
             {reader.optional(args.dx, "dx")},
             {reader.optional(args.dresidual, "dresidual")},
             alpha_of(args.alpha == 0 ? 1 : args.alpha)};
  p.parameters = {{reader.weight(args.dweight, "dweight")},
                  {reader.parameter(args.dbias, "dbias")}};
  for (AnyOutput<Shape::parameter>* gradient : {&p.parameters.dweight, &p.parameters.dbias}) {
    gradient->adds = args.accumulate_parameters != 0 && gradient->is_present();
    if (gradient->adds && gradient->storage != Storage::wide)
      fail(reader.who, "accumulate_parameters needs float gradients, as 16-bit sums would stall");
  }
}
NORMKIT_END_DETAIL
