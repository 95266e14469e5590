/* A mixture-of-experts layer, forward and backward, on the gfx942 simulator. */
#include <gemmsmith/gemmsmith.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { T = 5, TOP_K = 2, E = 3, H = 6, INNER = 4 };

static float x[T][H], up[E][2 * INNER][H], down[E][H][INNER], weights[T][TOP_K], out[T][H];
static float preactivation[T * TOP_K][2 * INNER], of_out[T][H], of_weights[T][TOP_K];
static int32_t ids[T][TOP_K], routing[E + 2 * T * TOP_K];

static void expect(bool condition) {
  if (condition) return;
  printf("failed: %s\n", gemmsmith_last_error());
  exit(1);
}

static void fill(void* array, size_t bytes) {
  static int turn;
  for (size_t i = 0; i < bytes / sizeof(float); ++i)
    ((float*)array)[i] = (float)(++turn * 37 % 17 - 8) / 8;
}

/* Column `h` of what one of a token's experts makes of it. */
static double expert(int t, int choice, int h) {
  const int e = ids[t][choice];
  double sum = 0;
  for (int i = 0; i < INNER && e >= 0; ++i) {
    double gate = 0, value = 0;
    for (int k = 0; k < H; ++k) {
      gate += x[t][k] * up[e][i][k];
      value += x[t][k] * up[e][INNER + i][k];
    }
    sum += gate / (1 + exp(-gate)) * value * down[e][h][i];
  }
  return sum;
}

static void run(gemmsmith_device* device, const gemmsmith_layer* layer,
                const gemmsmith_gradients* gradients) {
  size_t bytes = 0;
  void* workspace = nullptr;
  expect(gemmsmith_moe_workspace_size(device, layer, gradients, &bytes) == GEMMSMITH_OK);
  expect(gemmsmith_allocate(device, bytes, &workspace) == GEMMSMITH_OK);
  expect(gemmsmith_moe(device, layer, gradients, workspace, bytes - 1, nullptr) ==
         GEMMSMITH_INVALID_ARGUMENT);
  expect(gemmsmith_moe(device, layer, gradients, workspace, bytes, nullptr) == GEMMSMITH_OK);
  gemmsmith_free(device, workspace);
}

int main(int count, char** arguments) {
  gemmsmith_device* device = nullptr;
  expect(count == 2 && gemmsmith_open_simulator("gfx942", arguments[1], &device) == GEMMSMITH_OK);
  fill(x, sizeof x);
  fill(up, sizeof up);
  fill(down, sizeof down);
  fill(weights, sizeof weights);
  fill(of_out, sizeof of_out);
  for (int i = 0; i < T * TOP_K; ++i) ids[i / TOP_K][i % TOP_K] = i * 3 % (E + 1) - 1;

  const gemmsmith_layer layer = {
      .size = sizeof layer,
      .tokens = T,
      .top_k = TOP_K,
      .experts = E,
      .hidden = H,
      .inner = INNER,
      .x = {x, GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, H, 0},
      .out = {out, GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, H, 0},
      .up = {up, GEMMSMITH_F32, GEMMSMITH_COLUMN_MAJOR, H, 2 * INNER * H},
      .down = {down, GEMMSMITH_F32, GEMMSMITH_COLUMN_MAJOR, INNER, H * INNER},
      .ids = ids,
      .weights = weights,
      .weights_dtype = GEMMSMITH_F32,
      .routing = routing,
      .preactivation = preactivation};
  const gemmsmith_gradients gradients = {.out = {of_out, GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, H, 0},
                                         .weights = of_weights[0]};
  run(device, &layer, nullptr);
  run(device, &layer, &gradients);
  for (int t = 0; t < T; ++t) {
    double sums[TOP_K] = {};
    for (int h = 0; h < H; ++h) {
      const double y[TOP_K] = {expert(t, 0, h), expert(t, 1, h)};
      expect(fabs(out[t][h] - (weights[t][0] * y[0] + weights[t][1] * y[1])) < 1e-5);
      for (int j = 0; j < TOP_K; ++j) sums[j] += of_out[t][h] * y[j];
    }
    for (int j = 0; j < TOP_K; ++j) expect(fabs(of_weights[t][j] - sums[j]) < 1e-5);
  }
  gemmsmith_close(device);
  puts("verified");
  return 0;
}
