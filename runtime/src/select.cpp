#include "select.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "cost_model.hpp"
#include "error.hpp"

namespace gemmsmith {
namespace {

// Vector loads use 32-bit offsets within a tile; a tensor map's strides have 40 bits.
bool reaches(const Kernel& kernel, Operand operand, i64 stride) {
  const int lines = kernel.tile[kernel.k_major[operand] ? operand : 2];
  return stride < (kernel.loader == Loader::tma ? i64{1} << 40 : (i64{1} << 31) / (lines + 1));
}

bool loads_in_place(const Call& call, const Kernel& kernel, Operand operand) {
  if (kernel.loader == Loader::gather) return true;
  const InputTraits& traits = call.inputs[operand];
  const bool k_major = kernel.k_major[operand];
  return traits.aligned[k_major] && reaches(kernel, operand, traits.widest_stride) &&
         (kernel.loader == Loader::tma || traits.whole_chunks[k_major]);
}

bool can_pack(const Call& call, const Kernel& kernel, Operand operand) {
  const bool k_major = kernel.k_major[operand];
  const bool ragged = k_major ? call.grouping == Grouping::ragged_k
                              : call.grouping == Grouping::ragged_m && operand == kA;
  if (ragged || call.grouping == Grouping::list) return false;
  const PackedInput packed(call, operand, k_major);
  constexpr double kMaxBytes = 0x1p34;  // the packer counts chunks in 32 bits
  return reaches(kernel, operand, packed.stride) &&
         static_cast<double>(packed.batch * packed.lines) * static_cast<double>(packed.stride) <
             kMaxBytes;
}

bool suits(const Call& call, const Kernel& kernel, bool has_workspace) {
  if (kernel.loader == Loader::tma && call.grouping == Grouping::list) return false;
  if (call.kernel != nullptr && std::strcmp(call.kernel, kernel.name) != 0) return false;
  if (kernel.memory_op == MemoryOp::store) return call.split_k <= 1;
  if (!has_workspace) return false;
  return call.kernel != nullptr ||
         (call.split_k != 1 && call.atomic == (kernel.memory_op == MemoryOp::atomic));
}

[[noreturn]] void explain_failure(const Library& library, const Call& call, bool has_workspace) {
  require(call.kernel == nullptr, "the kernel ", call.kernel,
          " is not in this library, or cannot serve this call");
  require(has_workspace || call.split_k <= 1, "split_k needs a workspace");
  fail(GEMMSMITH_NOT_BUILT, "the ", library.table().architecture, " library has no ",
       call.atomic ? "atomic " : "", call.grouping != Grouping::batch ? "grouped " : "",
       "kernel for ", name_of(call.elements[kA]), " x ", name_of(call.elements[kB]),
       ". Run: ", library.build_command(), call.atomic ? " --atomic" : "");
}

template <class Visit>
void for_each_plan(const Library& library, const Call& call, int compute_units, bool has_workspace,
                   Visit visit) {
  if (!call.multiplies) return visit(Plan{});
  const auto kernels =
      library.gemms(call.grouping != Grouping::batch, call.elements[kA], call.elements[kB]);
  const CostModel model(call, library.table(), compute_units);

  // Packing into another layout is weighed only if no wide load can take the operand as it is.
  bool may_pack[2];
  for (const Operand operand : {kA, kB}) {
    const auto takes = [&](const Kernel* kernel) {
      return kernel->loader != Loader::gather && loads_in_place(call, *kernel, operand) &&
             suits(call, *kernel, true);
    };
    may_pack[operand] =
        has_workspace && (model.is_cheap_to_pack(operand) || std::ranges::none_of(kernels, takes));
  }

  bool found = false;
  for (const Kernel* kernel : kernels) {
    Plan plan{.kernel = kernel,
              .packs = {!loads_in_place(call, *kernel, kA), !loads_in_place(call, *kernel, kB)}};
    const auto is_read = [&](Operand operand) {
      return !plan.packs[operand] || (may_pack[operand] && can_pack(call, *kernel, operand));
    };
    if (!is_read(kA) || !is_read(kB) || !suits(call, *kernel, has_workspace)) continue;
    model.complete(plan);
    plan.tickets &= has_workspace;
    visit(plan);
    found = true;
  }
  if (!found) explain_failure(library, call, has_workspace);
}

// All that the choice for a call of one problem depends on.
using Key = std::array<i64, 7>;

Key key_of(const Library& library, const Call& call, int compute_units, bool has_workspace) {
  const Problem& problem = call.problems()[0];
  i64 kind = 0;
  const auto add = [&](auto value, int limit) { kind = kind * limit + static_cast<int>(value); };
  for (const bool flag : {has_workspace, call.atomic, call.epilogue.plain, call.epilogue.aligned})
    add(flag, 2);
  add(call.grouping, 4);
  add(call.epilogue.d_type, 4);
  for (const Operand operand : {kA, kB}) {
    const InputTraits& traits = call.inputs[operand];
    const Matrix& matrix = problem.operands[operand];
    add(call.elements[operand], 8);
    for (const bool flag :
         {traits.aligned[0], traits.aligned[1], traits.whole_chunks[0], traits.whole_chunks[1],
          matrix.batch_stride == 0, matrix.column_stride == size_of(call.elements[operand])}) {
      add(flag, 2);
    }
  }
  const auto pair = [](i64 high, i64 low) { return high << 32 | low; };
  return {std::bit_cast<i64>(&library.table()), kind,
          pair(problem.m, problem.n),           pair(problem.k, call.groups),
          pair(compute_units, call.split_k),    call.inputs[kA].widest_stride,
          call.inputs[kB].widest_stride};
}

}  // namespace

Plan best_plan(const Library& library, const Call& call, int compute_units, bool has_workspace) {
  const auto search = [&] {
    Plan best;
    for_each_plan(library, call, compute_units, has_workspace, [&](const Plan& plan) {
      if (best.kernel == nullptr || plan.cycles < best.cycles) best = plan;
    });
    return best;
  };
  if (call.grouping == Grouping::list || call.kernel != nullptr) return search();

  // Programs repeat their shapes. Tables are never unloaded, so a remembered plan stays valid.
  static thread_local std::pair<Key, Plan> recent[64];
  const Key key = key_of(library, call, compute_units, has_workspace);
  const std::string_view bytes(reinterpret_cast<const char*>(key.data()), sizeof key);
  auto& slot = recent[std::hash<std::string_view>{}(bytes) % std::size(recent)];
  if (slot.first != key) slot = {key, search()};
  return slot.second;
}

std::vector<Plan> ranked_plans(const Library& library, const Call& call, int compute_units) {
  std::vector<Plan> plans;
  for_each_plan(library, call, compute_units, true,
                [&](const Plan& plan) { plans.push_back(plan); });
  std::ranges::stable_sort(plans, {}, &Plan::cycles);
  return plans;
}

}  // namespace gemmsmith
