// How a flat kernel cuts a batch into slabs, and lays one out in LDS; see flat/arguments.hpp.
#pragma once

#include <algorithm>
#include <numeric>

#include "api/signature.hpp"
#include "library/table.hpp"

namespace gemmsmith {

class Slabs {
 public:
  // Whether a flat kernel computes all that the call asks for, and has room for a slab of it.
  static bool fit(const Signature& call, const Kernel& kernel) {
    const auto is_read = [&](Operand operand) {
      const Input& input = call.inputs[operand];
      const i64 lines = input.k_major ? call.rows(operand) : call.k;
      const i64 bytes = call.rows(operand) * call.k * size_of(input.type);
      return input.k_major == kernel.k_major[operand] && input.widest_stride < kReach / lines &&
             bytes + (call.groups - 1) * std::min(input.batch_stride, kMinBytes) >= kMinBytes;
    };
    return call.is_bare && call.output() == kernel.output &&
           (call.n + call.k) * 16 < kernel.lds_bytes && call.m * call.groups < i64{1} << 31 &&
           is_read(kA) && is_read(kB) && Slabs(call, kernel, 1).rows > 0;
  }

  // They are as large as fit, but all `blocks` get the same number.
  Slabs(const Signature& call, const Kernel& kernel, i64 blocks)
      : row_bytes(call.n * size_of(call.output())),
        skew(row_bytes >= 16 && (row_bytes + 8) / 16 % 2 == 0 ? 16 : 0),
        rows(call.m),
        call_(call) {
    const i64 unit = kernel.flat.unit;
    const i64 room = kernel.lds_bytes - kSpareBytes;
    const auto bytes_with = [&](i64 count) {
      return in_lds(kA, count).bytes() + in_lds(kB, call.n).bytes() + count * (row_bytes + skew);
    };
    const i64 stride = std::max(call.inputs[kA].batch_stride, call.inputs[kB].batch_stride);
    const i64 most = std::min(room / bytes_with(call.m), 1 + kReach / std::max<i64>(stride, 1));
    if (most > 0 && 2 * i64{call.groups} > blocks) {
      matrices = divide_up(call.groups, blocks * divide_up(call.groups, blocks * most));
    } else {
      const i64 spare = room - bytes_with(unit);
      const i64 step = bytes_with(2 * unit) - bytes_with(unit);
      const i64 fitting = spare < 0 ? 0 : unit + spare / step * unit;
      if (most == 0 && fitting == 0) {
        rows = 0;
        return;
      }
      const i64 parts = std::max(most > 0 ? 1 : divide_up(call.m, fitting), blocks / call.groups);
      rows = std::min(round_up(divide_up(call.m, parts), unit), call.m);
    }
    in_matrix = divide_up(call.m, rows);
    count = divide_up(call.groups, matrices) * in_matrix;
  }

  // One matrix of an input in LDS. An odd number of chunks spreads its lines over the banks.
  struct Lines {
    i64 pitch() const { return 16 * (chunks | 1); }
    i64 bytes() const { return lines * pitch(); }

    i64 lines, chunks;
  };
  Lines in_lds(Operand operand) const { return in_lds(operand, operand == kA ? rows : call_.n); }

  bool is_aligned(Operand operand) const {
    const Input& input = call_.inputs[operand];
    return input.aligned[input.k_major] && input.whole_chunks[input.k_major];
  }

  // The wave tiles of one matrix of a slab, and the waves that share each so that none idles.
  i64 tiles(const Kernel& kernel) const {
    return divide_up(rows, kernel.flat.wave_tile[0]) * divide_up(call_.n, kernel.flat.wave_tile[1]);
  }
  i64 sharers(const Kernel& kernel) const {
    return std::min(matrices, kernel.flat.waves / std::gcd(tiles(kernel), i64{kernel.flat.waves}));
  }

  i64 row_bytes, skew;  // of the output
  i64 matrices = 1, rows;
  i64 in_matrix = 0, count = 0;

 private:
  static constexpr i64 kReach = i64{1} << 29;  // offsets within a slab are 32-bit
  static constexpr i64 kMinBytes = 48;         // of an input, so that it holds a window
  static constexpr i64 kSpareBytes = 64;       // the zeros, and the output's shift and first skew

  Lines in_lds(Operand operand, i64 extent) const {
    const Input& input = call_.inputs[operand];
    const auto chunks = [&](i64 length) { return divide_up(length * size_of(input.type), 16); };
    return input.k_major ? Lines{extent, chunks(call_.k)} : Lines{call_.k, chunks(extent)};
  }

  const Signature& call_;
};

}  // namespace gemmsmith
