// Builds the TMA tensor maps of a call's matrices, as sm90/tma.hpp expects them.
#pragma once

#include <algorithm>

#include "backends/backend.hpp"
#include "select/plan.hpp"

namespace gemmsmith {

// The panels of quantised weights, and their words; see sm90/weights.hpp.
inline void map_weights(Backend& backend, const Signature& call, u32 depth, u32 rows,
                        TensorArguments& tensors) {
  const Problem& problem = tensors.common.problem;
  const WeightLayout layout = call.weight_layout(problem.n, problem.k);
  // Elements have 8 bytes, since a box is at most 256 of them wide.
  const auto map = [&](const Matrix& matrix, u64 bytes, u64 lines, u32 box_bytes, u32 box_lines) {
    const bool is_batch = matrix.batch_stride != 0;
    return backend.tensor_map({.base = matrix.data,
                               .element_bytes = 8,
                               .extents = {bytes / 8, lines, is_batch ? u64{1} * call.groups : 1},
                               .strides = {bytes, is_batch ? matrix.batch_stride : bytes},
                               .box = {box_bytes / 8, box_lines},
                               .swizzles = false});
  };
  const u32 bytes_per_k = kPanelRows * bits_of(layout.format) / 8;
  tensors.inputs[kB] = map(problem.operands[kB], u64{bytes_per_k} * layout.depth(),
                           layout.rows() / kPanelRows, bytes_per_k * depth, rows / kPanelRows);
  tensors.edges[kB] = map(problem.operands[kBlocksB], u64{4} * layout.rows(), layout.groups(),
                          4 * rows, std::max(depth >> layout.shift, 1U));
  tensors.edge_rows[kB] = static_cast<int>(rows);
}

inline TensorArguments tensor_arguments(Backend& backend, const Signature& call,
                                        const Kernel& kernel, int width,
                                        const Arguments& arguments) {
  const Epilogue& epilogue = arguments.epilogue;
  const int gated_parts = kernel.epilogue ? kernel.epilogue->gated_parts : 1;
  const Problem& problem = arguments.problem;
  const auto map = [&](Operand operand, bool by_rows, u32 box_bytes, u32 box_lines) {
    const Matrix& matrix = problem.operands[operand];
    const u64 rows = operand == kB ? problem.n : problem.m;
    const u64 columns = runs_along_k(operand) ? problem.k
                        : operand == kD       ? problem.n / gated_parts
                                              : problem.n;
    const u64 stride = by_rows ? matrix.row_stride : matrix.column_stride;
    const Type type = runs_along_k(operand) ? kernel.types[operand] : epilogue.types[operand];
    const int size = size_of(type);
    TensorShape shape{.base = matrix.data,
                      .element_bytes = size,
                      .extents = {by_rows ? columns : rows, by_rows ? rows : columns, 1},
                      .strides = {stride, stride},
                      .box = {box_bytes / size, box_lines},
                      .rounds_to_tf32 = type == Type::tf32};
    if (runs_along_k(operand) && arguments.grouping == Grouping::ragged_k)
      shape.extents[2] = columns;
    if (matrix.batch_stride != 0) {
      shape.extents[2] = call.groups;
      shape.strides[1] = matrix.batch_stride;
    }
    return backend.tensor_map(shape);
  };

  TensorArguments tensors{};
  tensors.common = arguments;
  tensors.ring = ring_shape(kernel, call, width);
  tensors.skew = std::min(skew(kernel, call, width), tensors.ring.stages);
  for (const Operand operand : {kA, kB}) {
    const bool k_major = kernel.k_major[operand];
    const int sharers = kernel.cluster[1 - operand];
    tensors.tile[operand] = tile_extent(kernel, operand, width);
    const int rows = tensors.tile[operand] / (operand == kA ? 1 : gated_parts);
    if (operand == kB && call.weights != Weights::none) {
      map_weights(backend, call, kernel.tile[2], rows, tensors);
      continue;
    }
    tensors.inputs[operand] =
        map(operand, k_major, 128, (k_major ? rows : kernel.tile[2]) / sharers);
    const i64 short_rows = (operand == kA ? problem.m : problem.n / gated_parts) % rows;
    const bool ragged = operand == kA && call.has_ragged_rows();
    if (k_major && (ragged || short_rows > 0)) {
      // In a multicast, the second block's box must start at a multiple of 8 rows, where the
      // swizzle repeats.
      const i64 slice = sharers == 1 ? short_rows : round_up(divide_up(short_rows, sharers), 8);
      tensors.edge_rows[operand] = ragged ? std::min(rows, kStripRows) : static_cast<int>(slice);
      tensors.edges[operand] = map(operand, true, 128, tensors.edge_rows[operand]);
    }
  }
  const int size = size_of(epilogue.types[kD]);
  const int box_bytes = std::min(kernel.wgmma.box_columns * size, kMaxBoxBytes);
  // The TMA store path evaluates the epilogue in f32, which does not hold every int32, and which
  // rounds otherwise than the other paths.
  const bool is_exact =
      epilogue.plain || call.accumulator() != Type::i32 ||
      (!call.batch_invariant && !std::ranges::contains(epilogue.types, Type::i32));
  const auto fits = [&](Operand operand) {
    const Matrix& matrix = problem.operands[operand];
    return std::max(matrix.row_stride, matrix.batch_stride) < kTensorStrideLimit;
  };
  const bool keeps = call.has(kPreactivation);
  tensors.stores_boxes =
      box_bytes >= kMinBoxBytes && epilogue.aligned && is_exact && fits(kD) &&
      (problem.n / gated_parts % 16 | tensors.tile[kB] / gated_parts) * size % 16 == 0 &&
      (!keeps || (fits(kPreactivation) && size_of(kernel.output) == size &&
                  epilogue.types[kPreactivation] == kernel.output && kernel.output != Type::i32));
  if (kernel.narrow_axis == kA) {  // see sm90/transposed_store.hpp
    tensors.stores_boxes &= size == 2 && !keeps;
    return tensors;
  }
  if (tensors.stores_boxes) tensors.d = map(kD, true, box_bytes, kStripRows);
  if (tensors.stores_boxes && keeps)
    tensors.preactivation = map(kPreactivation, true, box_bytes, kStripRows);
  return tensors;
}

// Sets the L2 eviction hints.
inline void advise_cache(TensorArguments& tensors) {
  constexpr double kCachedBytes = 16 << 20;  // a larger output would push the inputs out of the L2
  const Arguments& arguments = tensors.common;
  const Problem& problem = arguments.problem;
  const double outputs = arguments.grouping == Grouping::ragged_m ? 1 : arguments.groups;
  tensors.streams_d =
      outputs * problem.m * problem.n * size_of(arguments.epilogue.types[kD]) > kCachedBytes;
  tensors.streams_b = arguments.groups == 1 && problem.m <= 256;  // all its readers run together
}

}  // namespace gemmsmith
