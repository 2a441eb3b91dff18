/* normkit for C99, and for programs that learn their element types at run time. Results have the
 * bits of the C++ call. docs/engines.md is the manual.
 *
 * Link normkit::c, or let one C++ file define NORMKIT_IMPLEMENTATION before it includes this.
 * In every field, zero means "absent" or "the default", so clear a struct before you fill it.
 */
#ifndef NORMKIT_C_H
#define NORMKIT_C_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(NORMKIT_EXPORT)
#define NORMKIT_API __declspec(dllexport)
#elif defined(NORMKIT_EXPORT)
#define NORMKIT_API __attribute__((visibility("default")))
#else
#define NORMKIT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int normkit_status;
enum {
  NORMKIT_OK,
  NORMKIT_INVALID_ARGUMENT, /* nothing was written */
  NORMKIT_OUT_OF_MEMORY,    /* nothing was written; only a backward allocates */
  NORMKIT_POOL_FAILED       /* the pool threw a C++ exception */
};

typedef int normkit_norm;
enum { NORMKIT_LAYER, NORMKIT_RMS, NORMKIT_GROUP, NORMKIT_SCALE };

/* The last three are for a forward's y, which keeps the shape of x. Blocks are dense, in ggml's
 * layout. */
typedef int normkit_dtype;
enum { NORMKIT_F32, NORMKIT_F16, NORMKIT_BF16, NORMKIT_I8, NORMKIT_Q8_0, NORMKIT_Q8_K };

#define NORMKIT_MAX_RANK 8

typedef struct normkit_tensor {
  const void* data; /* null for an absent tensor. That of an output is written. */
  normkit_dtype dtype;
  int rank;
  int64_t extents[NORMKIT_MAX_RANK];
  int64_t strides[NORMKIT_MAX_RANK]; /* in elements; all zero for row-major without gaps */
} normkit_tensor;

/* A dense matrix. As a parameter, one row stands for a vector. */
static inline normkit_tensor normkit_rows(normkit_dtype dtype, const void* data, int64_t rows,
                                          int64_t width) {
  /* gcc would clear braces with a string instruction, and after a loop copy the whole struct. */
  normkit_tensor tensor;
  tensor.data = data, tensor.dtype = dtype, tensor.rank = 2;
  tensor.extents[0] = rows, tensor.extents[1] = tensor.strides[0] = width, tensor.strides[1] = 1;
  tensor.extents[2] = tensor.extents[3] = tensor.extents[4] = 0;
  tensor.extents[5] = tensor.extents[6] = tensor.extents[7] = 0;
  tensor.strides[2] = tensor.strides[3] = tensor.strides[4] = 0;
  tensor.strides[5] = tensor.strides[6] = tensor.strides[7] = 0;
  return tensor;
}

/* The norm takes alpha * residual + gate * (x + bias), as with nk::add. */
typedef struct normkit_add {
  normkit_tensor residual;
  normkit_tensor sum; /* where that value is stored, rounded to its type */
  normkit_tensor bias;
  normkit_tensor gate;
  double alpha;  /* 0 is 1 */
  int unrounded; /* the norm reads the sum in fp32, whatever type it is stored in */
} normkit_add;

typedef int normkit_step_kind;
enum { NORMKIT_PLUS = 1, NORMKIT_TIMES, NORMKIT_SILU, NORMKIT_TIMES_SILU, NORMKIT_ROPE };

#define NORMKIT_MAX_STEPS 8

/* One of the steps of nk::then. One whose kind is 0 does nothing. */
typedef struct normkit_step {
  normkit_step_kind kind;
  normkit_tensor operand;  /* of PLUS, TIMES and TIMES_SILU */
  normkit_tensor cos, sin; /* of ROPE */
  int interleaved;
} normkit_step;

typedef void (*normkit_task)(const void* work, size_t index);

/* `run` calls task(work, i) once for each i below count, in any order and on any threads, and
 * returns when all are done. Only large calls use it. */
typedef struct normkit_pool {
  void (*run)(void* context, size_t count, normkit_task task, const void* work);
  void* context;
  int wakes_quickly; /* its threads spin between jobs, so it is worth using for smaller ones */
} normkit_pool;

typedef struct normkit_forward_args {
  normkit_norm norm;
  double epsilon;
  normkit_tensor x;
  normkit_tensor weight; /* or the gain of NORMKIT_SCALE */
  normkit_tensor bias;
  normkit_tensor y;
  float* scales;      /* for a y of NORMKIT_I8: one for each row */
  float *mean, *rstd; /* where to save the statistics: one for each group */

  /* The normalized axes, both included, or in first_axis the channels of NORMKIT_GROUP. Negative
   * ones count from the end, and axis 0 is spelt -rank. The first is -1 unless given (the channels:
   * 1), and the last is the first. */
  int first_axis, last_axis;
  int64_t groups; /* of NORMKIT_GROUP */
  int round_before_weight, one_plus_weight, clamp_norm;

  const normkit_add* add;
  const normkit_step* steps;
  size_t step_count;

  int ith, nth; /* do only share ith of nth, as with nk::part */
  normkit_pool pool;
} normkit_forward_args;

/* Fields that the forward has too mean the same. */
typedef struct normkit_backward_args {
  normkit_norm norm;
  double epsilon;
  normkit_tensor dy, x, weight;
  normkit_tensor dx, dweight, dbias; /* any may be absent */
  const float *mean, *rstd;          /* without them, the statistics are recomputed */

  int first_axis, last_axis;
  int64_t groups;
  int round_before_weight, one_plus_weight, clamp_norm;

  int accumulate_parameters;   /* add to dweight and dbias, which must be NORMKIT_F32 */
  normkit_tensor add_gradient; /* is added to dx */
  normkit_tensor dresidual;    /* gets alpha * dx */
  double alpha;                /* 0 is 1 */

  int ith, nth;
  normkit_pool pool;
} normkit_backward_args;

NORMKIT_API normkit_status normkit_forward(const normkit_forward_args* args);
NORMKIT_API normkit_status normkit_backward(const normkit_backward_args* args);

/* Why this thread's latest failed call failed, or "" if none has. */
NORMKIT_API const char* normkit_last_error(void);

/* As nk::backend(). */
NORMKIT_API const char* normkit_backend(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */
#endif

#ifdef NORMKIT_IMPLEMENTATION
#ifndef __cplusplus
#error "normkit: the file that defines NORMKIT_IMPLEMENTATION must be compiled as C++17"
#else
#include "normkit/detail/c/entry.hpp"
#endif
#endif
