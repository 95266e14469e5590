// Selection costs more than a launch, and programs repeat their shapes, so threads remember plans.
#pragma once

#include "recent.hpp"
#include "select/select.hpp"

namespace gemmsmith {

// The same result as best_plan.
inline Plan recent_plan(const Library& library, const Call& call, int compute_units,
                        bool has_workspace) {
  if (call.grouping == Grouping::list || !call.kernel.empty()) {
    return best_plan(library, call, compute_units, has_workspace);
  }
  // The key is all of the call but its scalars and addresses. Tables stay loaded, so an address
  // identifies one.
  constexpr int kScalars = 19;
  using Key = std::array<i64, kScalars + 4 * kOperands>;
  const Problem& problem = call.problems()[0];
  const Epilogue& epilogue = call.epilogue;
  const auto word = [](auto... values) { return Key{static_cast<i64>(values)...}; };
  Key key = word(reinterpret_cast<std::intptr_t>(&library.table()), compute_units, has_workspace,
                 call.grouping, call.groups, call.split_k, call.atomic, call.elements[kA],
                 call.elements[kB], reinterpret_cast<std::intptr_t>(call.custom), call.scaling,
                 call.block_shifts[kA], call.block_shifts[kB], epilogue.present,
                 epilogue.activation, epilogue.plain, problem.m, problem.n, problem.k);
  auto* next = key.begin() + kScalars;
  for (const Operand operand : kGivenOperands) {
    const Matrix& matrix = problem.operands[operand];
    if (matrix.data == nullptr) continue;
    *next++ = reinterpret_cast<std::intptr_t>(matrix.data) % 16 +
              i64{16} * static_cast<int>(epilogue.types[operand]);
    *next++ = matrix.row_stride;
    *next++ = matrix.column_stride;
    *next++ = matrix.batch_stride;
  }
  return recent(key, next - key.begin(),
                [&] { return best_plan(library, call, compute_units, has_workspace); });
}

}  // namespace gemmsmith
