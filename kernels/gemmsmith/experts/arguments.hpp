// What the host passes to the kernels around an expert layer's products.
//
// An assignment is one of a token's top-k choices. Sorted by expert, the assignments are the rows
// of the products. Those that name no local expert come last.
#pragma once

#include "gemmsmith/arguments.hpp"

namespace gemmsmith {

// Contiguous rows, of f16, bf16 or f32 unless they are quantised.
struct Rows {
  char* data;
  i64 stride;  // in bytes
  Type type;
};

struct Routing {
  int* ends;         // of each expert's rows
  int* assignments;  // of each row
  int* rows;         // of each assignment
  int experts, count, top_k;
};

// Each row of `target` is one of `source` or, unless it `gathers`, the weighted sum of a token's.
struct MixArguments {
  Routing routing;
  Rows source, target;
  Rows weights;  // optional, with a row for each assignment
  int tokens, columns;
  bool gathers, aligned;
};

struct RouteArguments {
  static constexpr int kMaxGathered = 256;  // assignments

  MixArguments mix;  // if it has a target, the same launch gathers the rows
  const char* ids;
  bool has_wide_ids;
  RowGroups groups;  // optional
};

// The target of `mix` is fp8, and its rows are padded to whole runs.
struct QuantiseArguments {
  static constexpr int kRun = 8;  // the adjacent values that a thread takes

  MixArguments mix;
  Matrix scales;  // f32
  bool has_blocks;
};

enum class Gate : int { swiglu, geglu, geglu_tanh, clamped };

// With `of_preactivation`, `hidden` has the gradient of the activations before the routing weights,
// and gets the activations times those weights.
struct GateArguments {
  Routing routing;
  Rows preactivation, hidden, weights, of_preactivation;
  float* of_weights;
  int columns;  // of `hidden`
  Gate gate;
  float alpha, limit;
  bool interleaved, aligned;
};

}  // namespace gemmsmith
