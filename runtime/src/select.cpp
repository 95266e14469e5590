#include "select.hpp"

#include <algorithm>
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

template <class Visit>
void for_each_plan(const Library& library, const Call& call, int compute_units, bool has_workspace,
                   Visit visit) {
  if (!call.multiplies) return visit(Plan{});
  const bool grouped = call.grouping != Grouping::batch;
  const auto kernels = library.gemms(grouped, call.elements[kA], call.elements[kB]);
  const CostModel model(call, library.table(), compute_units);
  bool found = false;
  for (const Kernel* kernel : kernels) {
    if (!suits(call, *kernel, has_workspace)) continue;
    Plan plan{.kernel = kernel};
    bool legal = true;
    for (const Operand operand : {kA, kB}) {
      plan.packs[operand] = !loads_in_place(call, *kernel, operand);
      legal =
          legal && (!plan.packs[operand] || (has_workspace && can_pack(call, *kernel, operand)));
    }
    if (!legal) continue;
    model.complete(plan);
    plan.tickets &= has_workspace;
    visit(plan);
    found = true;
  }
  if (found) return;
  require(call.kernel == nullptr, "the kernel ", call.kernel,
          " is not in this library, or cannot serve this call");
  require(has_workspace || call.split_k <= 1, "split_k needs a workspace");
  fail(GEMMSMITH_NOT_BUILT, "the ", library.table().architecture, " library has no ",
       call.atomic ? "atomic " : "", grouped ? "grouped " : "", "kernel for ",
       name_of(call.elements[kA]), " x ", name_of(call.elements[kB]),
       ". Run: ", library.build_command(), call.atomic ? " --atomic" : "");
}

}  // namespace

Plan best_plan(const Library& library, const Call& call, int compute_units, bool has_workspace) {
  Plan best;
  for_each_plan(library, call, compute_units, has_workspace, [&](const Plan& plan) {
    if (best.kernel == nullptr || plan.cycles < best.cycles) best = plan;
  });
  return best;
}

std::vector<Plan> ranked_plans(const Library& library, const Call& call, int compute_units) {
  std::vector<Plan> plans;
  for_each_plan(library, call, compute_units, true,
                [&](const Plan& plan) { plans.push_back(plan); });
  std::ranges::stable_sort(plans, {}, &Plan::cycles);
  return plans;
}

}  // namespace gemmsmith
