// Builds the arguments of a flat kernel.
#pragma once

#include <bit>
#include <cstring>
#include <utility>

#include "api/call.hpp"
#include "gemmsmith/flat/arguments.hpp"
#include "select/slabs.hpp"

namespace gemmsmith {

inline FlatArguments flat_arguments(const Call& call, const Kernel& kernel, const Slabs& slabs,
                                    u32 blocks) {
  const Problem& problem = call.problems()[0];
  const auto over = [](i64 divisor) { return Reciprocal(static_cast<u32>(divisor)); };
  u32 lds = 16;  // after the zeros
  const auto input = [&](Operand operand) {
    const Matrix& matrix = problem.operands[operand];
    const bool k_major = kernel.k_major[operand], aligned = call.inputs[operand].aligned[k_major];
    const auto begin = std::bit_cast<i64>(matrix.data);
    const auto end = std::bit_cast<i64>(call.footprint(problem, operand).end);
    const Slabs::Lines lines = slabs.in_lds(operand);
    const i64 size = size_of(kernel.types[operand]);
    const i64 bytes = call.rows(operand) * call.k * size;  // of a matrix without gaps
    const bool is_cut = operand == kA && slabs.in_matrix > 1;
    const i64 slab_bytes = !is_cut   ? slabs.matrices * bytes
                           : k_major ? slabs.rows * call.k * size
                                     : 0;
    // The last slab of a matrix may load as if it were whole, and a load takes up to 48 bytes.
    const i64 overrun = 48 + (is_cut ? slabs.rows * size : 0);
    const i64 outer =
        matrix.batch_stride == 0 ? call.groups : divide_up(overrun, matrix.batch_stride);
    FlatInput found{
        .data = begin,
        .first = round_up(begin, 16),
        .last = end - end % 16 - (aligned ? 16 : 32),
        .batch_stride = matrix.batch_stride,
        .line_stride = static_cast<u32>(k_major ? matrix.row_stride : matrix.column_stride),
        .inner_matrices = static_cast<int>(call.groups - outer),
        .slab_bytes = static_cast<int>(matrix.batch_stride == bytes ? slab_bytes : 0),
        .aligned = aligned,
        .chunks = over(lines.chunks),
        .lines = over(lines.lines),
        .lds = std::exchange(lds, lds + slabs.matrices * lines.bytes()),
        .pitch = static_cast<u32>(lines.pitch()),
        .tail = {}};
    std::memset(found.tail, 0xff, (call.k * size - 1) % 16 + 1);
    return found;
  };
  return {.count = call.groups,
          .m = problem.m,
          .n = problem.n,
          .k = problem.k,
          .matrices = static_cast<int>(slabs.matrices),
          .rows = static_cast<int>(slabs.rows),
          .slabs = over(slabs.in_matrix),
          .each = static_cast<u32>(slabs.count / blocks),
          .extra = static_cast<u32>(slabs.count % blocks),
          .inputs = {input(kA), input(kB)},
          .tiles = static_cast<u32>(slabs.tiles(kernel)),
          .tiles_across = over(divide_up(call.n, kernel.flat.wave_tile[1])),
          .sharers = over(slabs.sharers(kernel)),
          .d = {.data = problem.operands[kD].data,
                .row_bytes = over(slabs.row_bytes),
                .lds = lds,
                .skew = static_cast<u32>(slabs.skew),
                .alpha = static_cast<float>(call.alpha)}};
}

}  // namespace gemmsmith
