/* Prepares int4 weights, multiplies by them and restores them, on the gfx942 simulator. */
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 3, N = 20, K = 192, GROUP = 64, GROUPS = K / GROUP, BF16_ONE = 0x3f80 };

static alignas(16) uint16_t a[M][K];
static uint8_t values[N][K], zeros[N][GROUPS], restored[N][K];
static float scales[N][GROUPS], d[M][N];

static void expect(int condition) {
  if (condition) return;
  printf("failed: %s\n", gemmsmith_last_error());
  exit(1);
}

static float weight(int n, int k) {
  const int group = k / GROUP;
  return (float)(values[n][k] - zeros[n][group]) * scales[n][group];
}

int main(int count, char** arguments) {
  gemmsmith_device* device = nullptr;
  expect(count == 2 && gemmsmith_open_simulator("gfx942", arguments[1], &device) == GEMMSMITH_OK);
  for (int i = 0; i < N * K; ++i) values[i / K][i % K] = (uint8_t)(i * 7 % 251 % 16);
  for (int i = 0; i < N * GROUPS; ++i) {
    zeros[i / GROUPS][i % GROUPS] = (uint8_t)(i % 16);
    scales[i / GROUPS][i % GROUPS] = (float)(1 + i % 4);
  }
  for (int i = 0; i < M * K; ++i) a[i / K][i % K] = i % 5 < 2 ? BF16_ONE : 0;

  gemmsmith_problem problem = {.m = M,
                               .n = N,
                               .k = K,
                               .a = {a, GEMMSMITH_BF16, GEMMSMITH_ROW_MAJOR, K, 0},
                               .d = {d, GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, N, 0}};
  gemmsmith_matrix* const b = &problem.b;
  size_t bytes = 0;
  expect(gemmsmith_prepared_matrix(GEMMSMITH_INT4, 1, N, K, 48, b, &bytes) != GEMMSMITH_OK);
  expect(gemmsmith_prepared_matrix(GEMMSMITH_INT4, 1, N, K, GROUP, b, &bytes) == GEMMSMITH_OK);
  expect(gemmsmith_allocate(device, bytes, &b->data) == GEMMSMITH_OK);
  const gemmsmith_weights weights = {1,
                                     GROUP,
                                     {values, GEMMSMITH_U8, K, 1, 0},
                                     {scales, GEMMSMITH_F32, GROUPS, 1, 0},
                                     {zeros, GEMMSMITH_U8, GROUPS, 1, 0}};
  expect(gemmsmith_prepare(device, &weights, b, nullptr) == GEMMSMITH_OK);

  const gemmsmith_call call = gemmsmith_default_call(&problem);
  expect(gemmsmith_run(device, &call, nullptr, 0, nullptr) == GEMMSMITH_OK);
  for (int i = 0; i < M * N; ++i) {
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += a[i / N][k] ? weight(i % N, k) : 0;
    expect(d[i / N][i % N] == sum);
  }
  problem.k = GROUP;
  expect(gemmsmith_run(device, &call, nullptr, 0, nullptr) == GEMMSMITH_INVALID_ARGUMENT);

  const gemmsmith_weights back = {1, GROUP, {restored, GEMMSMITH_U8, K, 1, 0}, {}, {}};
  expect(gemmsmith_restore(device, &back, b, nullptr) == GEMMSMITH_OK);
  expect(memcmp(restored, values, sizeof values) == 0);
  gemmsmith_free(device, b->data);
  gemmsmith_close(device);
  puts("verified");
  return 0;
}
