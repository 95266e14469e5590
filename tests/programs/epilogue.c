/* Runs the manual's custom epilogue on the simulator: epilogue FOLDER */
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>

enum { M = 5, N = 3, K = 4 };

int main(int argc, char** argv) {
  float a[M * K], b[N * K], d[M * N], residual[M * N];
  const float gain[N] = {-20, 0, 20}; /* whose tanh is -1, 0 and 1 */
  for (int i = 0; i < M * K; ++i) a[i] = 1;
  for (int i = 0; i < N * K; ++i) b[i] = 2;
  for (int i = 0; i < M * N; ++i) residual[i] = (float)i;

  gemmsmith_problem problem = {.m = M,
                               .n = N,
                               .k = K,
                               .a = {a, GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, K, 0},
                               .b = {b, GEMMSMITH_F32, GEMMSMITH_COLUMN_MAJOR, K, 0},
                               .d = {d, GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, N, 0}};
  gemmsmith_call call = gemmsmith_default_call(&problem);
#if __has_include("manual.h")
#include "manual.h"
#endif

  gemmsmith_device* device;
  if (argc != 2 || gemmsmith_open_simulator("gfx942", argv[1], &device) ||
      gemmsmith_run(device, &call, nullptr, 0, nullptr)) {
    puts(gemmsmith_last_error());
    return 1;
  }
  int wrong = 0;
  for (int i = 0; i < M * N; ++i) wrong += d[i] != residual[i] + gain[i % N] / 20 * 2 * K;
  problem.inputs[0].column_stride = 0; /* as if it had been left out */
  wrong += gemmsmith_run(device, &call, nullptr, 0, nullptr) != GEMMSMITH_INVALID_ARGUMENT;
  gemmsmith_close(device);
  return wrong;
}
