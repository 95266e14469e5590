/* gemmsmith's C API. It needs no HIP or CUDA header, and every function is thread-safe.
 *
 *   D = scale_d * activation(alpha * (scale_a * A) (scale_b * B) + beta * C + bias), rounded once
 *
 * A call allocates no device memory and never synchronises, so it may be captured in a graph.
 *
 * A program runs with every later libgemmsmith.so.1. gemmsmith_problem, gemmsmith_call,
 * gemmsmith_choice and gemmsmith_layer grow only at their ends, by fields whose default is 0, and a
 * call or layer carries their sizes. The other structures never change.
 */
#ifndef GEMMSMITH_GEMMSMITH_H_
#define GEMMSMITH_GEMMSMITH_H_

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define GEMMSMITH_API __attribute__((visibility("default")))

/* As in C, an enum can hold any int, so a wrong value is an error and not undefined behaviour. */
#ifdef __cplusplus
#define GEMMSMITH_INT : int
extern "C" {
#else
#define GEMMSMITH_INT
#endif

typedef enum gemmsmith_status GEMMSMITH_INT {
  GEMMSMITH_OK = 0,
  GEMMSMITH_INVALID_ARGUMENT, /* nothing was written */
  GEMMSMITH_UNSUPPORTED,      /* the hardware has no such type, or this version no such field */
  GEMMSMITH_NOT_BUILT,        /* the message gives the command that builds what is missing */
  GEMMSMITH_NO_DEVICE,        /* no GPU runtime, or no such GPU */
  GEMMSMITH_FAILED            /* the GPU runtime or the simulator reported a fault */
} gemmsmith_status;

typedef enum gemmsmith_dtype GEMMSMITH_INT {
  GEMMSMITH_F16,
  GEMMSMITH_BF16,
  GEMMSMITH_F32,
  GEMMSMITH_I32,
  GEMMSMITH_I8,
  GEMMSMITH_E4M3,
  GEMMSMITH_E5M2,
  GEMMSMITH_E4M3_FNUZ, /* gfx942's encodings */
  GEMMSMITH_E5M2_FNUZ,
  GEMMSMITH_E2M1_X2, /* two fp4 values along k, the first in the low bits; k counts these bytes */
  GEMMSMITH_E8M0,    /* MX scales */
  GEMMSMITH_U8,      /* only for gemmsmith_prepare */
  GEMMSMITH_F64      /* for all the operands of a call, or none */
} gemmsmith_dtype;

typedef enum gemmsmith_layout GEMMSMITH_INT {
  GEMMSMITH_ROW_MAJOR,
  GEMMSMITH_COLUMN_MAJOR,
  GEMMSMITH_PREPARED /* quantised weights, from gemmsmith_prepared_matrix */
} gemmsmith_layout;

/* Of quantised weights, which are multiplied with f16 or bf16. */
typedef enum gemmsmith_format GEMMSMITH_INT {
  GEMMSMITH_INT4 = 1,
  GEMMSMITH_INT8,
  GEMMSMITH_FP8,
  GEMMSMITH_MXFP4
} gemmsmith_format;

typedef enum gemmsmith_activation GEMMSMITH_INT {
  GEMMSMITH_IDENTITY,
  GEMMSMITH_RELU,
  GEMMSMITH_GELU, /* the exact form, with erf */
  GEMMSMITH_SILU,
  GEMMSMITH_SWIGLU, /* silu(left half) * right half, so D has n / 2 columns */
  GEMMSMITH_GELU_TANH
} gemmsmith_activation;

/* How f32 inputs may be multiplied. Where that would be no faster, the call is exact. */
typedef enum gemmsmith_precision GEMMSMITH_INT {
  GEMMSMITH_EXACT,
  GEMMSMITH_EMULATED, /* in three bf16 pieces each, with no larger error; it needs the workspace */
  GEMMSMITH_TF32      /* with only their first 11 bits */
} gemmsmith_precision;

typedef enum gemmsmith_grouping GEMMSMITH_INT {
  GEMMSMITH_BATCH,    /* one problem, repeated `count` times at the batch strides */
  GEMMSMITH_LIST,     /* `count` separate problems of the same types */
  GEMMSMITH_RAGGED_M, /* offsets divide the rows of A, C and D; B has a batch stride */
  GEMMSMITH_RAGGED_K, /* offsets divide K; C and D have batch strides */
  GEMMSMITH_MASKED /* a batch whose offsets count the rows of each matrix; others are not written */
} gemmsmith_grouping;

/* Strides count elements. A pointer needs only its element's alignment. */
typedef struct gemmsmith_matrix {
  void* data;
  gemmsmith_dtype dtype;
  gemmsmith_layout layout;
  int64_t ld;
  int64_t batch_stride;
} gemmsmith_matrix;

/* As a stride of a vector, or of an array's rows or columns: one value serves the whole axis. 0
 * does the same, but is refused where it looks like a field that was left out: for a bias, and for
 * both axes of block scales or of an input that is no scalar. */
#define GEMMSMITH_REPEAT (-1)

/* Optional: absent when `data` is null. */
typedef struct gemmsmith_vector {
  const void* data;
  gemmsmith_dtype dtype;
  int64_t stride;
  int64_t batch_stride;
} gemmsmith_vector;

/* Optional, like a vector, with a stride for each axis. One of the first two is 1, or repeats. */
typedef struct gemmsmith_array {
  const void* data;
  gemmsmith_dtype dtype;
  int64_t row_stride, column_stride, batch_stride;
} gemmsmith_array;

#define GEMMSMITH_MAX_INPUTS 4

/* Start from zeros, so that what is optional is absent. */
typedef struct gemmsmith_problem {
  int64_t m, n, k;
  gemmsmith_matrix a;       /* m x k; not read if alpha is 0 */
  gemmsmith_matrix b;       /* k x n; not read if alpha is 0 */
  gemmsmith_matrix c;       /* m x n; not read if beta is 0; may be the same as d */
  gemmsmith_matrix d;       /* m x n; it saturates if it is i32 or of 8 bits */
  gemmsmith_vector bias;    /* n values */
  gemmsmith_vector scale_a; /* f32: one value, or m if it has a stride */
  gemmsmith_vector scale_b; /* f32: one value, or n if it has a stride */
  gemmsmith_vector scale_d; /* one f32 value for each batch or group; its stride is not used */
  /* Further scales of 8-bit inputs, in f32, for blocks of 128 along k. Last blocks may be short.
   * In E8M0 they are MX scales of fp8 or fp4 instead: one for each 32 values of a row or column. */
  gemmsmith_array blocks_a;                     /* m / block_m x k / 128 */
  gemmsmith_array blocks_b;                     /* k / 128 x n / block_n */
  gemmsmith_array inputs[GEMMSMITH_MAX_INPUTS]; /* of a custom epilogue, in order, each seen as D */
  gemmsmith_matrix preactivation; /* optional, m x n: receives what the activation is given */
  /* For i8 with zero points, in i32: zero_a * sums_b is taken off the product, before any scale. */
  gemmsmith_vector zero_a; /* one value, or m if it has a stride; 1 if it is absent */
  gemmsmith_vector sums_b; /* n values: the sums of B's columns */
} gemmsmith_problem;

/* Start from gemmsmith_default_call. */
typedef struct gemmsmith_call {
  size_t size, problem_size, choice_size; /* of the three structures, in the caller's header */
  const gemmsmith_problem* problems;      /* on the host */
  gemmsmith_grouping grouping;
  int64_t count;
  const int32_t* offsets; /* on the device: where each of the `count` ragged groups ends */
  double alpha, beta;
  gemmsmith_activation activation;
  int split_k;           /* 0 lets the library choose */
  int atomic;            /* add split-K partial sums atomically: less workspace, no fixed order */
  int max_compute_units; /* 0 uses all */
  const char* kernel;    /* a kernel's name, or null to let the library choose */
  const char* epilogue;  /* the name of a custom epilogue, which replaces the activation; or null */
  int block_m, block_n;  /* the rows and columns that share a block scale: 1 or 128 */
  int batch_invariant;   /* a row's bits depend on that row and B alone; see the manual */
  gemmsmith_precision precision;
  /* Optional, for GEMMSMITH_RAGGED_M, and on the device: for each of the m rows, the row of A that
   * it takes. A then has `source_rows` rows, and an index outside them is clamped. */
  const int32_t* rows;
  int64_t source_rows;
} gemmsmith_call;

/* One way to run a call. The names live as long as the process. */
typedef struct gemmsmith_choice {
  const char* kernel;
  const char* last_wave_kernel; /* always null */
  const char* helpers[3];       /* the other kernels that it launches; unused slots are null */
  int split_k;
  int packs_a, packs_b; /* the operand is first copied into the workspace, aligned */
  size_t workspace_bytes;
  double modelled_microseconds; /* the cost model's estimate, not a measurement */
  int width;                    /* of the kernel's tiles in this call; "NAME:WIDTH" asks for one */
  int stream_k; /* the last wave's tiles share K evenly; "NAME:WIDTH:stream" asks for it */
  int tile[3];  /* in this call, along the output's rows, its columns, and k */
  int reserved;
} gemmsmith_choice;

typedef struct gemmsmith_device gemmsmith_device;

GEMMSMITH_API const char* gemmsmith_version(void);
/* The cause of this thread's last failure. */
GEMMSMITH_API const char* gemmsmith_last_error(void);

/* The base name of a GPU's architecture, such as "gfx942"; it needs no kernel library. */
GEMMSMITH_API gemmsmith_status gemmsmith_gpu_architecture(int ordinal, char* name, size_t capacity);
/* One line for people: the product, and the version and path of its HIP or CUDA driver. */
GEMMSMITH_API gemmsmith_status gemmsmith_gpu_description(int ordinal, char* text, size_t capacity);

/* `folder` holds libgemmsmith_<arch>.so. If it is null, the absolute folders in
 * GEMMSMITH_LIBRARY_PATH are searched, and then that of libgemmsmith.so. */
GEMMSMITH_API gemmsmith_status gemmsmith_open_gpu(int ordinal, const char* folder,
                                                  gemmsmith_device** device);
/* The simulator works on host memory, and a call on it returns when it is done. */
GEMMSMITH_API gemmsmith_status gemmsmith_open_simulator(const char* architecture,
                                                        const char* folder,
                                                        gemmsmith_device** device);
/* Unloads the device's kernels: its work must be over, and its graphs never replayed. */
GEMMSMITH_API void gemmsmith_close(gemmsmith_device* device);

/* The number that kernel selection and tuned tables go by. */
GEMMSMITH_API int gemmsmith_compute_units(const gemmsmith_device* device);

/* One problem, alpha = 1, beta = 0, block_m = 1 and block_n = 128. */
static inline gemmsmith_call gemmsmith_default_call(const gemmsmith_problem* problems) {
  gemmsmith_call call;
  memset(&call, 0, sizeof call);
  call.size = sizeof call;
  call.problem_size = sizeof(gemmsmith_problem);
  call.choice_size = sizeof(gemmsmith_choice);
  call.problems = problems;
  call.count = 1;
  call.alpha = 1;
  call.block_m = 1;
  call.block_n = 128;
  return call;
}

/* Checks a call without running it, so it also answers "is this supported?". */
GEMMSMITH_API gemmsmith_status gemmsmith_workspace_size(gemmsmith_device* device,
                                                        const gemmsmith_call* call, size_t* bytes);

/* The workspace needs no clearing, and serves one call at a time. With none, the fastest way that
 * needs none is taken; lists and a split_k above 1 always need one, and a gated epilogue may.
 * It is ordinary device memory: in fine-grained or managed memory, an MI200 drops atomic additions.
 */
GEMMSMITH_API gemmsmith_status gemmsmith_run(gemmsmith_device* device, const gemmsmith_call* call,
                                             void* workspace, size_t workspace_bytes, void* stream);

/* BLAS's form, with the arguments in hipblasGemmEx's order: C = alpha op(A) op(B) + beta C. All are
 * column-major, and each `transpose` is 'N' or 'T'. It uses no workspace, and so never splits K. */
GEMMSMITH_API gemmsmith_status gemmsmith_gemm_ex(gemmsmith_device* device, char transpose_a,
                                                 char transpose_b, int64_t m, int64_t n, int64_t k,
                                                 double alpha, const void* a,
                                                 gemmsmith_dtype a_type, int64_t lda, const void* b,
                                                 gemmsmith_dtype b_type, int64_t ldb, double beta,
                                                 void* c, gemmsmith_dtype c_type, int64_t ldc,
                                                 void* stream);

/* The same for a batch, in hipblasGemmStridedBatchedEx's order; strides are in elements. The
 * workspace may have any size: the call takes the fastest way if that fits, else one without. */
GEMMSMITH_API gemmsmith_status gemmsmith_gemm_strided_batched_ex(
    gemmsmith_device* device, char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k,
    double alpha, const void* a, gemmsmith_dtype a_type, int64_t lda, int64_t stride_a,
    const void* b, gemmsmith_dtype b_type, int64_t ldb, int64_t stride_b, double beta, void* c,
    gemmsmith_dtype c_type, int64_t ldc, int64_t stride_c, int64_t count, void* workspace,
    size_t workspace_bytes, void* stream);

/* Each kernel that can serve the call, best first. `count` holds the capacity, then the number. */
GEMMSMITH_API gemmsmith_status gemmsmith_explain(gemmsmith_device* device,
                                                 const gemmsmith_call* call,
                                                 gemmsmith_choice* choices, size_t* count);

/* Describes `count` matrices of n x k quantised weights, in which `group` values along k share a
 * scale: a multiple of 32, or k and above for whole rows; 32 for MXFP4. Point `b->data` at `bytes`
 * of device memory that start on 16 bytes, prepare it, and use `b` as the B of problems. Its other
 * fields are opaque. */
GEMMSMITH_API gemmsmith_status gemmsmith_prepared_matrix(gemmsmith_format format, int64_t count,
                                                         int64_t n, int64_t k, int64_t group,
                                                         gemmsmith_matrix* b, size_t* bytes);

/* The plain form of quantised weights, on the device. A weight is (value - zero) * scale. */
typedef struct gemmsmith_weights {
  int64_t count, group; /* as given to gemmsmith_prepared_matrix */
  /* n x k, one to a byte: U8 or I8 for the integers, E4M3 in either encoding, and U8 for MXFP4,
   * which may also be n x k / 2 in E2M1_X2. */
  gemmsmith_array values;
  gemmsmith_array scales; /* n x groups: F16, BF16 or F32, and E8M0 for MXFP4 */
  gemmsmith_array zeros;  /* like the scales, in U8 or I8. Optional: the middle of the range */
} gemmsmith_weights;

/* Arranges the weights in `b`, which then needs none of their arrays. */
GEMMSMITH_API gemmsmith_status gemmsmith_prepare(gemmsmith_device* device,
                                                 const gemmsmith_weights* weights,
                                                 const gemmsmith_matrix* b, void* stream);
/* The reverse: it writes the arrays. Scales are F32 or E8M0, and optional. A group of over 128
 * comes back as several, of its largest factor among 32, 64 and 128. Values in F16 or BF16 are the
 * dequantised weights. The arrangement itself may change with the version, so store these. */
GEMMSMITH_API gemmsmith_status gemmsmith_restore(gemmsmith_device* device,
                                                 const gemmsmith_weights* weights,
                                                 const gemmsmith_matrix* b, void* stream);

typedef enum gemmsmith_gate GEMMSMITH_INT {
  GEMMSMITH_GATE_SWIGLU,     /* silu(gate) * up */
  GEMMSMITH_GATE_GEGLU,      /* gelu(gate) * up */
  GEMMSMITH_GATE_GEGLU_TANH, /* gelu_tanh(gate) * up */
  /* gpt-oss's: g * sigmoid(alpha * g) * (clamp(up, -limit, limit) + 1), g = min(gate, limit) */
  GEMMSMITH_GATE_CLAMPED
} gemmsmith_gate;

/* A mixture-of-experts layer. Start from zeros, and set `size` to sizeof(gemmsmith_layer).
 *
 *   out[t] = sum over j of weights[t, j] * (gate(x[t] up[e] + up_bias[e]) down[e] + down_bias[e]),
 *
 * where e is ids[t, j]. An id outside 0 to experts - 1 is skipped. */
typedef struct gemmsmith_layer {
  size_t size;
  int64_t tokens, top_k, experts, hidden, inner;
  gemmsmith_matrix x, out; /* tokens x hidden, row-major, both in f16, bf16 or f32 */
  gemmsmith_matrix up;     /* as a B: hidden x 2 inner, with a batch stride; gates come first */
  gemmsmith_matrix down;   /* as a B: inner x hidden, with a batch stride */
  gemmsmith_vector up_bias, down_bias; /* optional, with batch strides */
  const void* ids;                     /* tokens x top_k, contiguous */
  const void* weights;                 /* likewise */
  int has_64_bit_ids;
  gemmsmith_dtype weights_dtype; /* f16, bf16 or f32 */
  gemmsmith_gate gate;
  int interleaved; /* gates and the values that they gate alternate */
  float alpha, limit;
  int max_compute_units, batch_invariant; /* as in gemmsmith_call */
  /* Optional. The forward pass fills them in for the backward one. */
  int32_t* routing;    /* experts + 2 * tokens * top_k values; the first are the groups' ends */
  void* preactivation; /* tokens * top_k x 2 inner, contiguous, of the type of x */
  /* Optional, in f32, for weights in E4M3. Each product's A is then rounded to E4M3, with a scale
   * for each row, or each block of it. A `scale_block` of 0 means that these have a value for each
   * column of their B, and 128 that they are its blocks_b. The backward pass takes neither. */
  gemmsmith_array up_scales, down_scales;
  int64_t scale_block;
  /* Optional: a custom epilogue of `gate` and `up` that computes this gate; null is "swiglu" for
   * that gate. If the library has it, and the rows are not interleaved, it saves a launch. */
  const char* epilogue;
} gemmsmith_layer;

/* The gradient of out is read. The others are written, unless they are null. */
typedef struct gemmsmith_gradients {
  gemmsmith_matrix out, x, up, down;
  float* weights; /* without the share of down_bias */
  /* Its sum over each group's rows is the gradient of up_bias. It may be the layer's own, which it
   * then replaces, so that the workspace need not hold it. */
  void* preactivation;
} gemmsmith_gradients;

/* Without `gradients` these are of the forward pass, and with them of the backward one. */
GEMMSMITH_API gemmsmith_status gemmsmith_moe_workspace_size(gemmsmith_device* device,
                                                            const gemmsmith_layer* layer,
                                                            const gemmsmith_gradients* gradients,
                                                            size_t* bytes);
GEMMSMITH_API gemmsmith_status gemmsmith_moe(gemmsmith_device* device, const gemmsmith_layer* layer,
                                             const gemmsmith_gradients* gradients, void* workspace,
                                             size_t workspace_bytes, void* stream);
/* The GEMM kernels that it launches, and their helpers. `count` is as in gemmsmith_explain. */
GEMMSMITH_API gemmsmith_status gemmsmith_moe_kernels(gemmsmith_device* device,
                                                     const gemmsmith_layer* layer,
                                                     const gemmsmith_gradients* gradients,
                                                     const char** names, size_t* count);

/* For programs that have no GPU runtime of their own. These do synchronise. */
GEMMSMITH_API gemmsmith_status gemmsmith_allocate(gemmsmith_device* device, size_t bytes,
                                                  void** memory);
GEMMSMITH_API gemmsmith_status gemmsmith_free(gemmsmith_device* device, void* memory);
GEMMSMITH_API gemmsmith_status gemmsmith_copy(gemmsmith_device* device, void* target,
                                              const void* source, size_t bytes);
GEMMSMITH_API gemmsmith_status gemmsmith_synchronize(gemmsmith_device* device);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* GEMMSMITH_GEMMSMITH_H_ */
