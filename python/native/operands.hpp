// Points the operands of a problem, which configs/operands.def lists, at strided arrays.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <tuple>

#include "gemmsmith/gemmsmith.h"

namespace gemmsmith::python {

using Sizes = std::span<const int64_t>;

// An array's row of the table, and whether its last axes include that operand's rows, and its
// columns. The axes before them are batch axes.
using Role = std::tuple<int, bool, bool>;

struct Axis {
  // Takes in the axis before this one. False if one stride cannot step through both.
  bool merge(Axis outer) {
    if (size == 1) stride = outer.stride;
    const bool fits = outer.size == 1 || outer.stride == stride * size;
    size *= outer.size;
    return fits;
  }

  int64_t size = 1, stride = 0;
};

// False if neither axis is contiguous. A matrix of one row or column fits either layout.
inline bool set_strides(gemmsmith_matrix& field, Axis rows, Axis columns, bool prefers_columns) {
  if (field.layout == GEMMSMITH_PREPARED) return true;
  for (const bool by_columns : {prefers_columns, !prefers_columns}) {
    const auto [lines, line] = by_columns ? std::pair(columns, rows) : std::pair(rows, columns);
    field.layout = by_columns ? GEMMSMITH_COLUMN_MAJOR : GEMMSMITH_ROW_MAJOR;
    field.ld = lines.stride;
    if ((line.stride == 1 || line.size == 1) && (lines.stride > 0 || lines.size == 1)) return true;
  }
  return false;
}

inline bool set_strides(gemmsmith_array& field, Axis rows, Axis columns, bool /*prefers_columns*/) {
  field.row_stride = rows.stride ? rows.stride : GEMMSMITH_REPEAT;
  field.column_stride = columns.stride ? columns.stride : GEMMSMITH_REPEAT;
  return std::min(rows.stride, columns.stride) <= 1;
}

inline bool set_strides(gemmsmith_vector& field, Axis rows, Axis columns,
                        bool /*prefers_columns*/) {
  const int64_t stride = std::max(rows.stride, columns.stride);
  field.stride = stride ? stride : GEMMSMITH_REPEAT;
  return true;
}

// Calls `visit` with the operand's field, and whether kernels read that fastest by columns.
template <class Visit>
void with_field(gemmsmith_problem& problem, int operand, Visit visit) {
  int row = 0;
#define OPERAND(name, field, use, shape, ...) \
  if (operand == row++) visit(problem.field, std::string_view(#shape) == "nk");
#include "operands.def"
}

// False if kernels cannot follow the array's strides. Its batch axes broadcast to `batch`, and must
// merge into one.
inline bool point_at(gemmsmith_problem& problem, const Role& role, void* data, Sizes shape,
                     Sizes strides, Sizes batch) {
  const bool is_empty = std::ranges::contains(shape, 0);  // then it is never read
  bool fits = std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; });
  auto next = [&, axis = shape.size()]() mutable {  // from the last axis
    if (axis == 0 || shape[--axis] == 1 || is_empty) return Axis{};
    return Axis{shape[axis], strides[axis]};
  };
  const Axis columns = std::get<2>(role) ? next() : Axis{};
  const Axis rows = std::get<1>(role) ? next() : Axis{};
  Axis merged;
  for (auto size = batch.rbegin(); size != batch.rend(); ++size) {
    fits &= merged.merge({*size, next().stride});
  }
  with_field(problem, std::get<0>(role), [&](auto& field, bool prefers_columns) {
    field.data = data;
    field.batch_stride = merged.stride;
    fits &= set_strides(field, rows, columns, prefers_columns);
  });
  return fits || is_empty;
}

}  // namespace gemmsmith::python
