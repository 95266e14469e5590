/* The C API's refusals and its BLAS entry, on the gfx942 simulator. Prints what fails. */
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>
#include <string.h>

enum { M = 5, N = 7, K = 16, LD = 24, BF16_ONE = 0x3f80, BF16_TWO = 0x4000 };

static gemmsmith_device* device;
static uint16_t a[LD * LD], b[LD * LD];
static float d[LD * LD], before[LD * LD];
static char workspace[1 << 16];
static int failures;

#define EXPECT(condition) \
  ((condition)            \
       ? 0                \
       : (++failures, printf("line %d: %s (%s)\n", __LINE__, #condition, gemmsmith_last_error())))

static int is_untouched(void) {
  for (int i = 0; i < LD * LD; ++i) {
    if (d[i] != before[i]) return 0;
  }
  return 1;
}

static int says(const char* words) { return strstr(gemmsmith_last_error(), words) != nullptr; }

/* Spoils a valid call with `change`, which may use `p`, `call`, `scratch` and `bytes`. */
#define REFUSED(status, words, change)                                                      \
  do {                                                                                      \
    gemmsmith_problem p = {.m = M,                                                          \
                           .n = N,                                                          \
                           .k = K,                                                          \
                           .a = {a, GEMMSMITH_BF16, GEMMSMITH_ROW_MAJOR, LD, 0},            \
                           .b = {b, GEMMSMITH_BF16, GEMMSMITH_COLUMN_MAJOR, LD, 0},         \
                           .d = {d, GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, LD, 0}};            \
    gemmsmith_call call = gemmsmith_default_call(&p);                                       \
    void* scratch = workspace;                                                              \
    size_t bytes = sizeof workspace;                                                        \
    change;                                                                                 \
    EXPECT(gemmsmith_run(device, &call, scratch, bytes, nullptr) == status && says(words)); \
    EXPECT(is_untouched());                                                                 \
  } while (0)
#define INVALID(words, change) REFUSED(GEMMSMITH_INVALID_ARGUMENT, words, change)

static void bad_calls(void) {
  gemmsmith_problem list[2];
  INVALID("problems is null", call.problems = nullptr);
  INVALID("a is null", p.a.data = nullptr);
  INVALID("b is null", p.b.data = nullptr);
  INVALID("d is null", p.d.data = nullptr);
  INVALID("c is null", call.beta = 1);
  INVALID("offsets is null", call.grouping = GEMMSMITH_RAGGED_M);
  INVALID("workspace is null", scratch = nullptr);
  INVALID("not aligned", p.a.data = (char*)a + 1);

  INVALID("sizes", p.m = -1);
  INVALID("sizes", p.k = INT64_MIN);
  INVALID("sizes", p.n = INT64_MAX);
  INVALID("count", call.count = -1);
  INVALID("count", call.count = (INT64_C(1) << 32) + 1);
  INVALID("split_k", call.split_k = -1);
  INVALID("max_compute_units", call.max_compute_units = -1);
  INVALID("negative stride", p.b.ld = -LD);
  INVALID("leading dimension of b", p.b.ld = K - 1);
  INVALID("overflow", p.a.ld = INT64_MAX);
  INVALID("overflow", (p.m = 1 << 30, p.d.ld = INT64_C(1) << 50));
  INVALID("overflow", (call.count = 1 << 30, p.d.batch_stride = INT64_C(1) << 55));

  INVALID("bias has no stride",
          p.bias = ((gemmsmith_vector){.data = before, .dtype = GEMMSMITH_F32}));
  INVALID("blocks_a has no stride",
          (p.a.dtype = p.b.dtype = GEMMSMITH_E4M3_FNUZ,
           p.blocks_a = (gemmsmith_array){.data = before, .dtype = GEMMSMITH_F32}));
  INVALID("gemmsmith_default_call", call = ((gemmsmith_call){.problems = &p, .count = 1}));

  INVALID("unknown dtype", p.a.dtype = 99);
  INVALID("unknown layout", p.d.layout = -1);
  INVALID("unknown grouping", call.grouping = 260);
  INVALID("unknown activation", call.activation = 99);
  INVALID("not in this library", call.kernel = "gemm");

  INVALID("overlaps a", p.a.data = d + LD);
  INVALID("overlaps b", p.b.data = d);
  INVALID("overlaps c", (call.beta = 1, p.c = p.d, p.c.data = d + 1));
  INVALID("overlaps offsets", (call.grouping = GEMMSMITH_RAGGED_M, call.offsets = (int32_t*)d + 1));
  INVALID("problem 0", (list[0] = list[1] = p, call.problems = list, call.count = 2,
                        call.grouping = GEMMSMITH_LIST));
  INVALID("batch stride of 0", call.count = 2);
  INVALID("overlap each other", (call.count = 2, p.d.batch_stride = 1));

  INVALID("this call needs", (call.split_k = 2, bytes = 16));
  INVALID("needs a workspace", (call.split_k = 2, bytes = 0));

  REFUSED(GEMMSMITH_UNSUPPORTED, "both must be", p.a.dtype = GEMMSMITH_F16);
  REFUSED(GEMMSMITH_UNSUPPORTED, "reads fnuz", p.a.dtype = p.b.dtype = GEMMSMITH_E4M3);
  REFUSED(GEMMSMITH_NOT_BUILT, "gemmsmith build --arch gfx942,gfx1250 ",
          p.a.dtype = p.b.dtype = GEMMSMITH_F16);
  EXPECT(says("tiles.yaml") && says("--with-defaults"));
  REFUSED(GEMMSMITH_NOT_BUILT, "fp8 x fp8 with block scales",
          (p.a.dtype = p.b.dtype = GEMMSMITH_E4M3_FNUZ,
           p.blocks_a = (gemmsmith_array){before, GEMMSMITH_F32, 1, 1, 0}));
  EXPECT(says("tiles.yaml") && says("--scales blocks"));
}

static void null_handles(void) {
  const gemmsmith_call call = gemmsmith_default_call(nullptr);
  gemmsmith_device* other;
  size_t count = 1;
  const gemmsmith_status all[] = {
      gemmsmith_run(nullptr, &call, nullptr, 0, nullptr),
      gemmsmith_run(device, nullptr, nullptr, 0, nullptr),
      gemmsmith_workspace_size(device, &call, nullptr),
      gemmsmith_explain(device, &call, nullptr, &count),
      gemmsmith_explain(device, &call, nullptr, nullptr),
      gemmsmith_open_simulator(nullptr, nullptr, &other),
      gemmsmith_open_simulator("gfx942", nullptr, nullptr),
      gemmsmith_open_simulator("../gfx942", nullptr, &other),
      gemmsmith_open_gpu(-1, nullptr, &other),
      gemmsmith_allocate(device, 1, nullptr),
      gemmsmith_copy(device, nullptr, a, 1),
      gemmsmith_synchronize(nullptr),
  };
  for (size_t i = 0; i < sizeof all / sizeof *all; ++i)
    EXPECT(all[i] == GEMMSMITH_INVALID_ARGUMENT);
  gemmsmith_close(nullptr);
}

static gemmsmith_status gemm_ex(char transpose_a, char transpose_b) {
  return gemmsmith_gemm_ex(device, transpose_a, transpose_b, M, N, K, 2, a, GEMMSMITH_BF16, LD, b,
                           GEMMSMITH_BF16, LD, 3, d, GEMMSMITH_F32, LD, nullptr);
}

static int element(const uint16_t* matrix, char transpose, int row, int column) {
  return matrix[transpose == 'N' ? row + column * LD : column + row * LD] == BF16_ONE ? 1 : 2;
}

static void blas(char transpose_a, char transpose_b) {
  memcpy(d, before, sizeof d);
  EXPECT(gemm_ex(transpose_a, transpose_b) == GEMMSMITH_OK);
  for (int at = 0; at < LD * LD; ++at) {
    const int i = at % LD, j = at / LD;
    int sum = 0;
    for (int k = 0; k < K; ++k)
      sum += element(a, transpose_a, i, k) * element(b, transpose_b, k, j);
    EXPECT(d[at] == (i < M && j < N ? 2 * sum + 3 * before[at] : before[at]));
  }
}

static void bias(int64_t stride) {
  gemmsmith_problem problem = {.m = 1,
                               .n = N,
                               .a.dtype = GEMMSMITH_BF16,
                               .b.dtype = GEMMSMITH_BF16,
                               .d = {d, GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, LD, 0},
                               .bias = {before + 5, GEMMSMITH_F32, stride, 0}};
  const gemmsmith_call call = gemmsmith_default_call(&problem);
  EXPECT(gemmsmith_run(device, &call, nullptr, 0, nullptr) == GEMMSMITH_OK);
  for (int j = 0; j < N; ++j) EXPECT(d[j] == (stride == GEMMSMITH_REPEAT ? 5 : 5 + j * stride));
}

int main(void) {
  for (int i = 0; i < LD * LD; ++i) {
    a[i] = i * i % 7 < 2 ? BF16_ONE : BF16_TWO;
    b[i] = i * i % 11 < 4 ? BF16_ONE : BF16_TWO;
    d[i] = before[i] = i;
  }
  EXPECT(gemmsmith_open_simulator("GFX942:xnack-", nullptr, &device) == GEMMSMITH_OK);
  if (failures) return 1;
  bad_calls();
  null_handles();
  EXPECT(gemm_ex('N', 'X') == GEMMSMITH_INVALID_ARGUMENT && is_untouched());
  for (int i = 0; i < 4; ++i) blas("NT"[i / 2], "NT"[i % 2]);
  bias(1);
  bias(GEMMSMITH_REPEAT);
  gemmsmith_close(device);
  return failures != 0;
}
