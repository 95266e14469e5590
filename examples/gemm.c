/* A bf16 GEMM from C, checked against the host.
 *
 *   gemm [FOLDER [ARCHITECTURE]]
 *
 * FOLDER holds the kernel libraries; by default they are beside libgemmsmith.so. With ARCHITECTURE
 * the kernels run on its simulator, and otherwise on the first GPU.
 */
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { M = 200, N = 136, K = 96 };

static uint16_t a[M][K], b[N][K];
static float d[M][N];

static void check(gemmsmith_status status) {
  if (status == GEMMSMITH_OK) return;
  fprintf(stderr, "gemmsmith: %s\n", gemmsmith_last_error());
  exit(1);
}

/* Small integers keep every sum exact. */
static int value(int row, int k) { return (row * 7 + k * k) % 5 - 2; }

static uint16_t to_bf16(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits >> 16;
}

/* A program that uses HIP passes its own pointers and stream instead. */
static void* upload(gemmsmith_device* device, const void* data, size_t bytes) {
  void* memory;
  check(gemmsmith_allocate(device, bytes, &memory));
  check(gemmsmith_copy(device, memory, data, bytes));
  return memory;
}

int main(int argc, char** argv) {
  const char* folder = argc > 1 ? argv[1] : nullptr;
  gemmsmith_device* device;
  check(argc > 2 ? gemmsmith_open_simulator(argv[2], folder, &device)
                 : gemmsmith_open_gpu(0, folder, &device));

  for (int k = 0; k < K; ++k) {
    for (int i = 0; i < M; ++i) a[i][k] = to_bf16(value(i, k));
    for (int j = 0; j < N; ++j) b[j][k] = to_bf16(value(j + 1, k));
  }
  const gemmsmith_problem problem = {
      .m = M,
      .n = N,
      .k = K,
      .a = {upload(device, a, sizeof a), GEMMSMITH_BF16, GEMMSMITH_ROW_MAJOR, K, 0},
      .b = {upload(device, b, sizeof b), GEMMSMITH_BF16, GEMMSMITH_COLUMN_MAJOR, K, 0},
      .d = {upload(device, d, sizeof d), GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, N, 0},
  };
  const gemmsmith_call call = gemmsmith_default_call(&problem);

  size_t bytes;
  void* workspace;
  check(gemmsmith_workspace_size(device, &call, &bytes));
  check(gemmsmith_allocate(device, bytes, &workspace));
  check(gemmsmith_run(device, &call, workspace, bytes, /*stream=*/nullptr));
  check(gemmsmith_copy(device, d, problem.d.data, sizeof d));

  int wrong = 0;
  for (int i = 0; i < M; ++i) {
    for (int j = 0; j < N; ++j) {
      int sum = 0;
      for (int k = 0; k < K; ++k) sum += value(i, k) * value(j + 1, k);
      wrong += d[i][j] != sum;
    }
  }
  gemmsmith_choice choice;
  size_t count = 1;
  check(gemmsmith_explain(device, &call, &choice, &count));
  printf("%s: %s\n", choice.kernel, wrong ? "WRONG" : "verified");

  void* const allocations[] = {problem.a.data, problem.b.data, problem.d.data, workspace};
  for (int i = 0; i < 4; ++i) check(gemmsmith_free(device, allocations[i]));
  gemmsmith_close(device);
  return wrong != 0;
}
