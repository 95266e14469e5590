// The functions of activations and custom epilogues. Each propagates NaN.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith::functions {

GS_DEVICE float abs(float x) { return __builtin_fabsf(x); }
GS_DEVICE float min(float a, float b) { return a < b || a != a ? a : b; }
GS_DEVICE float max(float a, float b) { return a > b || a != a ? a : b; }
GS_DEVICE float clamp(float x, float low, float high) { return min(max(x, low), high); }
GS_DEVICE float relu(float x) { return positive_part(x); }
GS_DEVICE double relu(double x) { return x < 0 ? 0 : x; }

GS_DEVICE float exp(float x) { return exp2(1.44269504F * x); }
GS_DEVICE float sigmoid(float x) { return reciprocal(1 + exp(-x)); }
GS_DEVICE float silu(float x) { return x * sigmoid(x); }

GS_DEVICE float tanh(float x) {
  const float square = x * x;
  if (square < 0.01F) return x + x * square * (square * (2.F / 15) - 1.F / 3);
  return 2 * sigmoid(2 * x) - 1;
}

// Phi(-|x|). The polynomial is a minimax fit of its logarithm, and gives it to within 1.9e-7.
GS_DEVICE float normal_tail(float x) {
  const float t = __builtin_fminf(abs(x), 15);
  const float high = 0.00786020549F + t * (-0.00070975128F + t * 2.7701255e-5F);
  return exp2(-1 + t * (-1.15112251F + t * (-0.459033719F + t * (-0.0530546094F + t * high))));
}

GS_DEVICE float gelu(float x) { return relu(x) - __builtin_fminf(abs(x), 15) * normal_tail(x); }

constexpr float kTanhLinear = 1.59576912F, kTanhCubic = 0.0713548163F;
GS_DEVICE float gelu_tanh(float x) { return x * sigmoid(x * (kTanhLinear + kTanhCubic * x * x)); }

}  // namespace gemmsmith::functions
