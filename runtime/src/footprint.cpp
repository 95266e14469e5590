#include "footprint.hpp"

#include <algorithm>
#include <vector>

#include "error.hpp"

namespace gemmsmith {
namespace {

constexpr i64 kMaxSpan = i64{1} << 56;

// Only interleaved operands get this far, so the common call never pays for it.
std::vector<const char*> sorted_runs(const Footprint& footprint) {
  std::vector<const char*> runs;
  for (i64 i = 0; i < footprint.outer.count; ++i) {
    for (i64 j = 0; j < footprint.inner.count; ++j) {
      runs.push_back(footprint.begin + i * footprint.outer.stride + j * footprint.inner.stride);
    }
  }
  std::ranges::sort(runs);
  return runs;
}

}  // namespace

Footprint::Footprint(const Matrix& matrix, i64 rows, i64 columns, i64 batch, int element_bytes)
    : begin(matrix.data), end(matrix.data) {
  if (matrix.data == nullptr || rows == 0 || columns == 0 || batch == 0) return;
  Axis along{matrix.column_stride == 0 ? 1 : columns, matrix.column_stride};
  inner = {matrix.row_stride == 0 ? 1 : rows, matrix.row_stride};
  outer = {matrix.batch_stride == 0 ? 1 : batch, matrix.batch_stride};
  if (along.stride != element_bytes && (inner.stride == element_bytes || along.count > 1)) {
    std::swap(along, inner);
  }
  run = along.count * element_bytes;
  if (inner.count == 1 || (outer.count > 1 && outer.stride < inner.stride)) std::swap(inner, outer);
  const __int128 span = run + static_cast<__int128>(inner.count - 1) * inner.stride +
                        static_cast<__int128>(outer.count - 1) * outer.stride;
  require(span < kMaxSpan, "an operand's sizes and strides overflow the address space");
  end = begin + static_cast<i64>(span);
}

bool Footprint::overlaps_itself() const {
  if (inner.count > 1 && inner.stride < run) return true;
  if (outer.count <= 1 || outer.stride >= (inner.count - 1) * inner.stride + run) return false;
  const auto runs = sorted_runs(*this);
  return std::ranges::adjacent_find(runs, [&](auto a, auto b) { return b < a + run; }) !=
         runs.end();
}

bool Footprint::overlaps(const Footprint& other) const {
  if (empty() || other.empty() || end <= other.begin || other.end <= begin) return false;
  const auto others = sorted_runs(other);
  return std::ranges::any_of(sorted_runs(*this), [&](const char* start) {
    const auto next = std::ranges::upper_bound(others, start - other.run);
    return next != others.end() && *next < start + run;
  });
}

}  // namespace gemmsmith
