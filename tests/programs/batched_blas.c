/* The strided-batched BLAS entry with each size of workspace, on the gfx942 simulator. */
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>

enum { M = 3, N = 5, K = 2000, COUNT = 2, STRIDE_A = M * K + 7, STRIDE_C = M * N + 1, HELD = 9 };

static double a[COUNT * STRIDE_A], b[N * K], c[COUNT * STRIDE_C];
static char workspace[1 << 22];

static int is_right(void) {
  for (int at = 0; at < COUNT * STRIDE_C; ++at) {
    const int batch = at / STRIDE_C, i = at % STRIDE_C % M, j = at % STRIDE_C / M;
    double sum = 0;
    for (int k = 0; k < K && j < N; ++k) sum += a[batch * STRIDE_A + i * K + k] * b[j * K + k];
    if (c[at] != (j < N ? 2 * sum - HELD : HELD)) return 0;
  }
  return 1;
}

/* For each size, prints whether the result is right and whether the workspace was used. */
int main(void) {
  gemmsmith_device* device = nullptr;
  if (gemmsmith_open_simulator("gfx942", nullptr, &device) != GEMMSMITH_OK) return 1;
  for (int i = 0; i < COUNT * STRIDE_A; ++i) a[i] = i % 7 - 2;
  for (int i = 0; i < N * K; ++i) b[i] = i % 11 - 4;
  const size_t sizes[] = {0, 100, sizeof workspace};
  for (int turn = 0; turn < 3; ++turn) {
    for (int i = 0; i < COUNT * STRIDE_C; ++i) c[i] = HELD;
    if (gemmsmith_gemm_strided_batched_ex(device, 'T', 'N', M, N, K, 2, a, GEMMSMITH_F64, K,
                                          STRIDE_A, b, GEMMSMITH_F64, K, 0, -1, c, GEMMSMITH_F64, M,
                                          STRIDE_C, COUNT, workspace, sizes[turn],
                                          nullptr) != GEMMSMITH_OK) {
      puts(gemmsmith_last_error());
    }
    int is_used = 0;
    for (size_t i = 0; i < sizeof workspace; ++i) is_used |= workspace[i] != 0;
    printf("%d %d\n", is_right(), is_used);
  }
  gemmsmith_close(device);
  return 0;
}
