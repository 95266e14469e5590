// Selection costs more than a launch, and programs repeat their shapes, so threads remember plans.
#pragma once

#include "recent.hpp"
#include "select.hpp"

namespace gemmsmith {

// The same result as best_plan.
inline Plan recent_plan(const Library& library, const Call& call, int compute_units,
                        bool has_workspace) {
  if (call.grouping == Grouping::list || call.kernel != nullptr) {
    return best_plan(library, call, compute_units, has_workspace);
  }
  // All of the call but its scalars and addresses. Tables stay loaded, so theirs can name them.
  using Key = std::array<i64, 17 + 4 * kOperands>;
  const Problem& problem = call.problems()[0];
  const Epilogue& epilogue = call.epilogue;
  const auto word = [](auto... values) { return Key{static_cast<i64>(values)...}; };
  Key key = word(reinterpret_cast<std::intptr_t>(&library.table()), compute_units, has_workspace,
                 call.grouping, call.groups, call.split_k, call.atomic, call.elements[kA],
                 call.elements[kB], epilogue.c_type, epilogue.d_type, epilogue.bias_type,
                 epilogue.activation, epilogue.plain, problem.m, problem.n, problem.k);
  auto* next = key.end();
  for (const Matrix& matrix : problem.operands) {
    *--next = matrix.data ? reinterpret_cast<std::intptr_t>(matrix.data) % 16 : -1;
    *--next = matrix.row_stride;
    *--next = matrix.column_stride;
    *--next = matrix.batch_stride;
  }
  return recent(key, [&] { return best_plan(library, call, compute_units, has_workspace); });
}

}  // namespace gemmsmith
