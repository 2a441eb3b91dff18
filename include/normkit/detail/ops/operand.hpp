// The tensors of a call as the ops see them: lines of contiguous elements, evenly spaced.
//
// An op is a struct of its operands and numbers. Its `visit` names each operand, which is all that
// the checks and the traversals know of it, and its `check` refuses what is particular to it.
#ifndef NORMKIT_OPS_OPERAND
#define NORMKIT_OPS_OPERAND
#include "normkit/detail/simd/block.hpp"
#include "normkit/detail/stats/stats.hpp"
#include "normkit/detail/vocabulary/arguments.hpp"

NORMKIT_BEGIN_DETAIL
// The rest are statistics, a shard's moments, and the tensors of a product or a quantizer.
inline constexpr int most_in_pipeline = 18, most_operands = most_in_pipeline + 6;

enum class Shape : std::uint8_t {
  like_x,
  sum,        // an output like x, which may be written as early as the first pass
  broadcast,  // an input like x or like a parameter
  stash,      // like x, but on a row kernel's own stack
  table,      // follows x's groups. Its last axis is its op's own affair.
  parameter,  // this and the next are loaded once for all the lines that share them
  scalar,
  per_group
};

constexpr bool may_be_like_x(Shape shape) { return shape <= Shape::broadcast; }

// What a kernel may assume. For `rows`, parameters are contiguous and groups ordinary. A `plain`
// row also has pivot 0: a forward measures it for the first time, or a backward writes it.
enum class Mode { plain, rows, any };

// The axes of x that are normalized, and the sizes that follow from them.
struct Geometry {
  const char* who;  // the functor's name
  const Layout* x;
  int first, last;
  Index channel_groups;  // 0 but for GroupNorm, whose channel axis is both first and last
  Index groups, width;
};

enum class Storage : std::uint8_t { wide, float16, bfloat16 };

template <class T> inline constexpr Storage storage_of =
    std::is_same_v<const T, const float16>    ? Storage::float16
    : std::is_same_v<const T, const bfloat16> ? Storage::bfloat16
                                              : Storage::wide;

// The element of a tensor whose `storage` is known only at run time, as in the C interface. Such a
// tensor costs a branch in each load and store, and may repeat in every mode.
struct AnyFloat {
  float wide;
};
template <class T> inline constexpr bool is_any = std::is_same_v<const T, const AnyFloat>;

// Whether an output goes past the cache. One with seams does so once its lines are aligned.
enum class Stores : std::uint8_t { cached, with_seams, seamless };

struct Operand {
  void* data;
  const Layout* layout;  // null for an empty optional
  Index pitch;           // from line to line
  Storage storage;       // the caller's type, which a tile kernel may not see
  bool repeats;          // one value of a parameter serves a whole line
  bool adds;             // a parameter's gradient is added to what is there
  bool is_kept;          // a source's values are already there
  bool partial;          // `data` points to partial sums or a wide copy, not to the caller's type
  Stores stores;
  bool was_read;  // a large call's output is also one of its inputs
  bool unused;    // so that one store sets all the flags

  NORMKIT_INLINE bool streams() const { return stores != Stores::cached; }
  NORMKIT_INLINE bool is_seamless() const { return stores == Stores::seamless; }
  NORMKIT_INLINE Storage held_as() const { return partial ? Storage::wide : storage; }
  template <class Real> NORMKIT_INLINE Index bytes_as() const {
    return held_as() == Storage::wide ? Index{sizeof(Real)} : 2;
  }
};

// T is const for an input.
template <class T, Shape Kind, bool Optional = false> struct Tensor : Operand {
  using Element = T;
  static constexpr Shape shape = Kind;

  NORMKIT_INLINE bool is_present() const { return !Optional || layout != nullptr; }
  NORMKIT_INLINE T* line() const { return static_cast<T*>(data); }
  NORMKIT_INLINE Index element_bytes() const {
    if constexpr (is_any<T>) return bytes_as<float>();
    return is_half<T> && Kind >= Shape::parameter && partial ? Index{sizeof(float)}
                                                             : Index{sizeof(T)};
  }
};

template <class T> inline constexpr bool is_none = std::is_same_v<T, Absent>;

template <class T, Shape Kind> inline constexpr bool has_shape = T::shape == Kind;
template <Shape Kind> inline constexpr bool has_shape<Absent, Kind> = false;

// The values of y that one element of a per-group operand stands for; 0 is all of the group's.
template <class T> inline constexpr int values_covered = 0;

// The base of every visitor, which is called with each operand, its name and its first pass.
struct SkipsNone {
  NORMKIT_INLINE void operator()(Absent, const char*, Pass) const {}
};

template <class T>
NORMKIT_INLINE Operand operand_of(T* data, Index pitch, const Layout* layout = nullptr) {
  void* const memory = const_cast<std::remove_const_t<T>*>(data);  // inputs are never written
  return {memory, layout, pitch,          storage_of<T>, false, false,
          false,  false,  Stores::cached, false,         false};
}
template <class T> NORMKIT_INLINE Operand operand_of(const View<T>& view) {
  return detail::operand_of(view.data(), 0, &ViewAccess::layout(view));
}

// An op or pipeline with To for each float and 16-bit type. It has the same layout in memory.
template <class T, class To> struct Retype {
  using Type = std::conditional_t<is_half<T> || is_any<T> || std::is_same_v<T, float>, To, T>;
};
template <class T, class To> using Retyped = typename Retype<T, To>::Type;
template <class T, Shape Kind, bool Optional, class To>
struct Retype<Tensor<T, Kind, Optional>, To> {
  using Type = Tensor<ConstLike<Retyped<std::remove_const_t<T>, To>, T>, Kind, Optional>;
};
template <class T, class To> struct Retype<Tensor<T, Shape::table>, To> {
  using Type = Tensor<T, Shape::table>;
};
template <template <class...> class Op, class... Parts, class To> struct Retype<Op<Parts...>, To> {
  using Type = Op<Retyped<Parts, To>...>;
};

template <class T> inline constexpr int operands_in = 0;
template <class T, Shape Kind, bool Optional>
inline constexpr int operands_in<Tensor<T, Kind, Optional>> = 1;
template <template <class...> class Op, class... Parts>
inline constexpr int operands_in<Op<Parts...>> = (operands_in<Parts> + ... + 0);

template <Shape Kind, bool Written, class Held> NORMKIT_INLINE auto tensor(const Held& held) {
  static_assert(!Written || is_writable<Held>, "normkit: an output must not be const.");
  using T = std::conditional_t<Written, ElementOf<Held>, const ElementOf<Held>>;
  if constexpr (is_none<Held>) {
    return none;
  } else if constexpr (is_always_present<Held>) {
    return Tensor<T, Kind>{operand_of(held)};
  } else {
    return Tensor<T, Kind, true>{held.has_value() ? operand_of(*held) : Operand{}};
  }
}

// A tensor of numbers, in a call that computes in Real.
template <class Real, Shape Kind = Shape::like_x, bool Written = false, class Held>
NORMKIT_INLINE auto input(const Held& held) {
  using T = ElementOf<Held>;
  constexpr bool mixes =
      std::is_void_v<T> || std::is_same_v<T, Real> || (sizeof(Real) == 4 && is_half<T>);
  static_assert(
      mixes, "normkit: tensors must hold float, nk::float16 or nk::bfloat16, or all hold double.");
  return detail::tensor<Kind, Written>(held);
}
template <class Real, Shape Kind = Shape::like_x, class Held>
NORMKIT_INLINE auto output(const Held& held) {
  return detail::input<Real, Kind, true>(held);
}

// It is narrowed once. Within a loop, that conversion would wait for its register's last value, and
// so chain each block to the one before.
struct Alpha {
  double given;
  float narrow;
  float unused;  // g++ 15 and 16 copy padding through memory, and the pipeline with it

  template <class Real> NORMKIT_HOT Real as() const {
    if constexpr (sizeof(Real) == 4) return narrow;
    if constexpr (sizeof(Real) == 8) return given;
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const {
    if (with_bits<std::uint64_t>(given) == with_bits<std::uint64_t>(1.0)) return;  // which folds
    if (!is_finite(given)) fail(geometry.who, "alpha is %g, but must be finite", given);
  }
};

NORMKIT_INLINE Alpha alpha_of(double given) { return {given, static_cast<float>(given), 0}; }
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/operand.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// As an argument, this or an At lets a call find its own backend's overload for any op.
template <class Real> struct Backend {};
template <class Real, Mode M> struct BackendIn : Backend<Real> {};

template <class Op> inline constexpr bool may_split =
    has_split_blocks&& std::is_same_v<Retyped<Op, bfloat16>, Op> &&
    !std::is_same_v<Retyped<Op, float>, Op>;

template <class T, class Count>
NORMKIT_HOT Block<float> load_as(const void* line, bool repeats, Index i, Count count) {
  const auto* const from = static_cast<const T*>(line);
  return repeats ? Block<float>::repeat(from) : Block<float>::load(from + i, count);
}
template <class Count> NORMKIT_HOT Block<float> load_any(const void* line, Storage as, bool repeats,
                                                         Index i, Count count) {
  if (as == Storage::wide) return load_as<float>(line, repeats, i, count);
  if (as == Storage::bfloat16) return load_as<bfloat16>(line, repeats, i, count);
  return load_as<float16>(line, repeats, i, count);
}
template <class Count> NORMKIT_HOT void store_any(void* line, Storage as, const Block<float>& value,
                                                  Index i, Count count, bool streams) {
  if (as == Storage::wide) return value.store(static_cast<float*>(line), count, i, streams);
  if (as == Storage::bfloat16) return value.store(static_cast<bfloat16*>(line), count, i, streams);
  value.store(static_cast<float16*>(line), count, i, streams);
}

// Partial blocks share one copy of each.
template <class Float> NORMKIT_NOINLINE void load_part(const void* line, Storage as, bool repeats,
                                                       Index i, int count, Float* to) noexcept {
  load_any(line, as, repeats, i, count).store(to);
}
template <class Float> NORMKIT_NOINLINE void store_part(void* line, Storage as, const Float* from,
                                                        Index i, int count) noexcept {
  store_any(line, as, Block<Float>::load(from), i, count, false);
}

// The place of one block in the current line of every operand.
template <class RealType, Mode M, bool Split, class Count = Whole> struct At {
  using Real = RealType;
  using B = Block<Real>;
  static constexpr Mode mode = M;

  Index i;
  Count count;
  Streaming streaming = Streaming::never;
  bool is_shared = false;  // rows share the parameters, so their gradients have partial sums

  NORMKIT_HOT bool streams(const Operand& output) const {
    return streaming != Streaming::never && output.streams();
  }

  template <Shape Kind, bool Optional>
  NORMKIT_HOT B load(const Tensor<const AnyFloat, Kind, Optional>& tensor) const {
    const bool repeats = Kind > Shape::sum && tensor.repeats;
    if constexpr (std::is_same_v<Count, Whole>) {
      return load_any(tensor.data, tensor.held_as(), repeats, i, count);
    } else {
      Real lanes[std::size_t{B::lanes}];
      load_part(tensor.data, tensor.held_as(), repeats, i, count, lanes);
      return B::load(lanes);
    }
  }
  template <Shape Kind, bool Optional>
  NORMKIT_HOT void store(const Tensor<AnyFloat, Kind, Optional>& tensor, const B& value) const {
    if constexpr (std::is_same_v<Count, Whole>) {
      store_any(tensor.data, tensor.held_as(), value, i, count, streams(tensor));
    } else {
      Real lanes[std::size_t{B::lanes}];
      value.store(lanes);
      store_part(tensor.data, tensor.held_as(), lanes, i, count);
    }
  }
  template <class T> NORMKIT_HOT B load(const T& tensor) const {
    if constexpr (T::shape == Shape::scalar) return B::repeat(tensor.line());
    if constexpr ((T::shape == Shape::parameter || T::shape == Shape::broadcast) &&
                  M == Mode::any) {
      if (tensor.repeats) return B::repeat(tensor.line());
    }
    return B::template load<Split>(tensor.line() + i, count);
  }
  template <class T> NORMKIT_HOT void store(const T& tensor, const B& value) const {
    // A partial block tests for streaming only in tiles: in rows that test costs more than it
    // saves.
    constexpr bool asks = std::is_same_v<Count, Whole> || M == Mode::any;
    value.template store<Split>(tensor.line(), count, i, asks && streams(tensor), streaming);
  }
  // A tile kernel in float may stand in for one of the caller's `storage`.
  template <class T> NORMKIT_HOT B rounded(const B& value, Storage storage) const {
    if constexpr (M == Mode::any && std::is_same_v<T, float>) {
      if (NORMKIT_UNLIKELY(storage != Storage::wide))
        return storage == Storage::float16 ? value.template rounded<float16>()
                                           : value.template rounded<bfloat16>();
    }
    return value.template rounded<T, Split>();
  }
  NORMKIT_HOT B in_use(const B& value) const { return value.template first<Split>(count); }
};
#include "normkit/detail/simd/end_kernels.inc"
#endif
