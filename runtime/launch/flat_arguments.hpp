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
                                    i64 resident) {
  const Problem& problem = call.problems()[0];
  const auto over = [](i64 divisor) { return Reciprocal(static_cast<u32>(divisor)); };
  u32 lds = 16;  // after the zeros
  const auto input = [&](Operand operand) {
    const Matrix& matrix = problem.operands[operand];
    const bool k_major = kernel.k_major[operand];
    const char* const begin = matrix.data;
    const char* const end = call.footprint(problem, operand).end;
    const Slabs::Lines lines = slabs.in_lds(operand);
    const i64 size = size_of(kernel.types[operand]);
    const i64 stride = k_major ? matrix.row_stride : matrix.column_stride;
    const i64 gap = slabs.matrices > 1 ? matrix.batch_stride - lines.lines * stride : 0;
    const i64 length = k_major ? call.k : operand == kA ? slabs.rows : call.n;
    // Measured: a prefetch pays only where blocks are out of step, as later waves are.
    const bool prefetches = gap == 0 && stride == length * size && slabs.count > 2 * resident;
    FlatInput found{.data = begin,
                    .first = begin + -std::bit_cast<u64>(begin) % kWindowStep,
                    .last = end - std::bit_cast<u64>(end) % kWindowStep - kWindowBytes,
                    .batch_stride = matrix.batch_stride,
                    .line_stride = static_cast<u32>(stride),
                    .gap = static_cast<u32>(gap),
                    .prefetched = static_cast<u32>(prefetches ? stride : 0),
                    .aligned = slabs.is_aligned(operand),
                    .chunks = over(lines.chunks),
                    .lines = over(lines.lines),
                    .step = static_cast<u32>(std::max<i64>(kernel.threads / lines.chunks, 1)),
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
          .all_slabs = static_cast<u32>(slabs.count),
          .inputs = {input(kA), input(kB)},
          .tiles = static_cast<u32>(slabs.tiles(kernel)),
          .tiles_across = over(divide_up(call.n, kernel.flat.wave_tile[1])),
          .sharers = over(slabs.sharers(kernel)),
          .d = {.data = problem.operands[kD].data,
                .row_bytes = over(slabs.row_bytes),
                .lds = static_cast<u32>(lds + slabs.skew),
                .skew = static_cast<u32>(slabs.skew),
                .alpha = static_cast<float>(call.alpha)}};
}

}  // namespace gemmsmith
