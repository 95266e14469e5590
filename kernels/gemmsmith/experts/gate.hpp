// An expert's gated activation, where no epilogue has applied it, and its derivatives.
#pragma once

#include "gemmsmith/epilogue/functions.hpp"
#include "gemmsmith/experts/rows.hpp"

namespace gemmsmith {

struct Activated {
  float value, by_gate, by_up;
};

// Each activation is gate * share(gate) * up.
GS_DEVICE Activated activated(const GateArguments& given, float gate, float up) {
  using functions::sigmoid;
  float gate_passes = 1;
  float up_passes = 1;
  if (given.gate == Gate::clamped) {
    gate_passes = gate <= given.limit ? 1 : 0;
    up_passes = functions::abs(up) <= given.limit ? 1 : 0;
    gate = functions::min(gate, given.limit);
    up = functions::clamp(up, -given.limit, given.limit) + 1;
  }
  float share;
  float slope;
  if (given.gate == Gate::geglu) {
    const float tail = functions::normal_tail(gate);
    share = gate > 0 ? 1 - tail : tail;
    slope = 0.39894228F * functions::exp(-0.5F * gate * gate);
  } else {
    const bool is_tanh = given.gate == Gate::geglu_tanh;
    const float linear = is_tanh ? functions::kTanhLinear : given.alpha;
    const float cubic = is_tanh ? functions::kTanhCubic * gate * gate : 0;
    share = sigmoid(gate * (linear + cubic));
    slope = share * (1 - share) * (linear + 3 * cubic);
  }
  return {gate * share * up, gate_passes * (share + gate * slope) * up, up_passes * gate * share};
}

// Returns the run's part of the routing weight's gradient.
template <Type Of, int N>
GS_DEVICE float gate_run(const GateArguments& given, int row, int column, float weight) {
  const int columns[2] = {given.interleaved ? 2 * column : column,
                          given.interleaved ? 2 * column + N : given.columns + column};
  const RunBits<Of, N> halves[2] = {load_run<Of, N>(given.preactivation, row, columns[0]),
                                    load_run<Of, N>(given.preactivation, row, columns[1])};
  const bool is_backward = given.of_preactivation.data != nullptr;
  const auto gradients =
      is_backward ? load_run<Of, N>(given.hidden, row, column) : RunBits<Of, N>{};
  float values[N];
  float derivatives[2][N];
  float sum = 0;
  GS_UNROLL
  for (int i = 0; i < N; ++i) {
    const auto input = [&](int half) {
      const float paired = halves[(2 * i + half) / N][(2 * i + half) % N];
      const float apart = halves[half][i];
      return given.interleaved ? paired : apart;
    };
    const Activated result = activated(given, input(0), input(1));
    values[i] = weight * result.value;
    sum = multiply_add(gradients[i], result.value, sum);
    derivatives[0][i] = weight * gradients[i] * result.by_gate;
    derivatives[1][i] = weight * gradients[i] * result.by_up;
  }
  store_run<Of>(given.hidden, row, column, values);
  if (!is_backward) return 0;
  float stored[2][N];
  assign(stored, [&](int half, int i) {
    const float paired = derivatives[(half * N + i) % 2][(half * N + i) / 2];
    const float apart = derivatives[half][i];
    return given.interleaved ? paired : apart;
  });
  store_run<Of>(given.of_preactivation, row, columns[0], stored[0]);
  store_run<Of>(given.of_preactivation, row, columns[1], stored[1]);
  return sum;
}

// A block takes a row at a time.
template <int Threads, int LdsBytes>
GS_DEVICE void gate_experts(const GateArguments& given) {
  static_assert(4 * Threads / kWaveSize <= LdsBytes);
  const u32 lds = allocate_lds<LdsBytes>();
  const Routing& routing = given.routing;
  const int end = local_rows(routing);
  const bool is_backward = given.of_preactivation.data != nullptr;
  GS_ROLLED
  for (u32 index = block_id(); index < static_cast<u32>(is_backward ? routing.count : end);
       index += block_count()) {
    const auto row = static_cast<int>(index);
    const int assignment = is_backward ? global_load<int>(routing.assignments + row) : 0;
    const float weight = row < end ? load_weight(given.weights, assignment) : 0;
    float sum = 0;
    with_runs(given.hidden.type, given.aligned, [&](auto type, auto run) {
      constexpr int kRun = decltype(run)::value;
      GS_ROLLED
      for (int column = thread_id() * kRun; column < given.columns; column += Threads * kRun)
        sum += gate_run<decltype(type)::value, kRun>(given, row, column, weight);
    });
    if (given.of_weights == nullptr) continue;
    sum = reduce_block<Threads>(sum, lds, [](float a, float b) { return a + b; });
    if (thread_id() == 0) global_store(given.of_weights + assignment, sum);
  }
}

}  // namespace gemmsmith
