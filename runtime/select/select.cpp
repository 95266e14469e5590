#include "select/select.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "recent.hpp"
#include "select/cost_model.hpp"
#include "select/slabs.hpp"
#include "select/unserved.hpp"

namespace gemmsmith {
namespace {

constexpr double kNone = std::numeric_limits<double>::infinity();  // the cycles of no plan

bool loads_scalars(const Kernel& kernel) {
  return kernel.family == Family::tiled && kernel.tiled.loads_scalars;
}

bool takes_any_alignment(const Kernel& kernel) {
  return loads_scalars(kernel) || kernel.family == Family::flat;
}

// Vector loads use 32-bit offsets within a tile.
bool reaches(const Kernel& kernel, Operand operand, i64 stride) {
  if (kernel.family == Family::wgmma) return stride < kTensorStrideLimit;
  constexpr i64 kLimit = i64{1} << 31;
  return stride < kLimit &&
         stride * (kernel.tile[kernel.k_major[operand] ? operand : 2] + 1) < kLimit;
}

bool can_pack(const Signature& call, const Kernel& kernel, Operand operand) {
  const bool k_major = kernel.k_major[operand];
  const bool ragged =
      k_major ? call.grouping == Grouping::ragged_k : call.has_ragged_rows() && operand == kA;
  if (ragged || call.grouping == Grouping::list) return false;
  if (operand == kB && call.weights != Weights::none) return false;
  const PackedInput packed(call, kernel, operand);
  constexpr i64 kMaxPieces = 1 << 30;  // of a row: tiled kernels count twice as many in an int
  if (is_in_pieces(kernel.types[operand]) && packed.length >= kMaxPieces) return false;
  constexpr double kMaxBytes = 0x1p34;  // the packer counts chunks in 32 bits
  return reaches(kernel, operand, packed.stride) &&
         static_cast<double>(packed.batch * packed.lines) * static_cast<double>(packed.stride) <
             kMaxBytes;
}

// Whether an input is so much smaller than the other that an optional packing pass might pay.
bool is_cheap_to_pack(const Workload& work, Operand operand) {
  const int ratio = halvings(work.call.inputs[operand].widest_stride) > 1 ? 3 : 8;
  return ratio * work.input_bytes[operand] < work.input_bytes[operand == kA ? kB : kA];
}

// Only the general kernel takes every layout of block scales, and a gated B whose second half
// starts at any row.
bool fuses(const Signature& call, const Kernel& kernel) {
  if (kernel.scaling != call.scaling || kernel.weights != call.weights) return false;
  if (kernel.memory_op == MemoryOp::store && kernel.epilogue != call.custom) return false;
  if (loads_scalars(kernel)) return true;
  const int gated_parts = kernel.epilogue ? kernel.epilogue->gated_parts : 1;
  if (call.weights != Weights::none && kernel.family == Family::wgmma) {
    const bool is_short = 1 << call.inputs[kB].block_shift < kWeightDepth;
    return is_short == (kernel.wgmma.word_depth < kWeightDepth) &&
           (gated_parts == 1 || call.gate_alignment % kPanelRows == 0);
  }
  if (call.scaling != Scaling::none && call.grouping == Grouping::ragged_k) return false;
  if (call.scaling == Scaling::mx && !call.adjacent_scales) return false;
  if (call.scaling == Scaling::blocks) {
    if (call.has(kBlocksB) && call.inputs[kB].block_shift == 0) return false;
    const int band = std::gcd(kernel.tile[1] / 2, kScaleBlock);  // no wider one shares a scale
    if (gated_parts > 1 && call.gate_alignment % band != 0) return false;
  }
  return gated_parts == 1 || kernel.k_major[kB] ||
         call.gate_alignment * size_of(kernel.types[kB]) % 16 == 0;
}

bool suits(const Signature& call, const Kernel& kernel) {
  if (kernel.code.is_left_out() || !fuses(call, kernel)) return false;
  if (kernel.family == Family::wgmma && call.grouping == Grouping::list) return false;
  if (call.is_fallback && kernel.family != Family::tiled) return false;
  if (kernel.family == Family::flat && (call.batch_invariant || !Slabs::fit(call, kernel)))
    return false;
  if (call.width != 0 &&
      (call.width % kernel.width_step != 0 || call.width > kernel.tile[kernel.narrow_axis]))
    return false;
  if (kernel.memory_op == MemoryOp::store) {
    return (call.split_k <= 1 && !call.stream_k) ||
           (kernel.combines && call.has_workspace && !call.atomic);
  }
  if (call.stream_k) return false;
  if (!call.has_workspace) return false;
  return call.kernel != nullptr ||
         (call.split_k != 1 && call.atomic == (kernel.memory_op == MemoryOp::atomic));
}

// The tuned entry for exactly this call, unless the caller's options override it.
const Tuned* tuned_entry(const Table& table, const Signature& call) {
  const bool swiglu = call.custom && std::string_view(call.custom->name) == "swiglu";
  if (call.split_k != 0 || call.width != 0 || call.atomic || call.batch_invariant ||
      (call.custom && !swiglu))
    return nullptr;
  if (call.grouping == Grouping::list) return nullptr;
  const Tuned::Key key{call.compute_units,
                       call.grouping,
                       call.groups,
                       static_cast<int>(call.m),
                       static_cast<int>(call.n),
                       static_cast<int>(call.k),
                       call.inputs[kA].type,
                       call.inputs[kB].type,
                       call.output(),
                       call.m == 1 || call.inputs[kA].k_major,
                       call.n == 1 || call.inputs[kB].k_major,
                       call.scaling,
                       call.weights,
                       swiglu};
  const std::span entries(table.tuned, table.tuned_count);
  const auto found = std::ranges::find(entries, key, &Tuned::key);
  return found == entries.end() ? nullptr : &*found;
}

// The kernel whose order of additions a batch-invariant call keeps to. Nothing about A may decide
// it, so it must be able to take A packed, or else be a general kernel.
const Kernel* invariant_kernel(std::span<const Kernel* const> kernels, const Signature& call) {
  const bool may_pack =
      (call.grouping == Grouping::batch || call.has_ragged_rows()) && call.scaling != Scaling::mx;
  const Kernel* general = nullptr;
  for (const Kernel* kernel : kernels) {
    if (kernel->tuned_only || kernel->family == Family::skinny || !suits(call, *kernel)) continue;
    if (loads_scalars(*kernel)) {
      general = kernel;
    } else if (may_pack && kernel->k_major[kA] &&
               (loads_in_place(call, *kernel, kB) || can_pack(call, *kernel, kB))) {
      return kernel;
    }
  }
  return general;
}

// Whether kernels are considered that take A, and B, in each order: [operand][K is contiguous].
struct Orders {
  bool allowed[2][2];
  bool may_pack[2];
};

Orders orders_for(std::span<const Kernel* const> kernels, const Workload& work) {
  const Signature& call = work.call;
  const auto any = [&](auto takes) {
    return std::ranges::any_of(kernels, [&](const Kernel* kernel) {
      return !takes_any_alignment(*kernel) && takes(*kernel) && suits(call, *kernel);
    });
  };
  // wgmma reads B as fast in either order, so packing keeps it, and A is only ever made K-major. A
  // program then needs the kernels of few layouts, which are built together.
  const bool stays = !call.kernel && !call.batch_invariant && call.grouping == Grouping::batch &&
                     any([&](const Kernel& kernel) {
                       return kernel.family == Family::wgmma &&
                              kernel.k_major[kA] == call.inputs[kA].k_major &&
                              kernel.k_major[kB] == call.inputs[kB].k_major;
                     });
  Orders orders{};
  for (const Operand operand : {kA, kB}) {
    // Otherwise packing is considered only if it is cheap, or no kernel can do without.
    const bool may_pack =
        call.has_workspace &&
        (call.batch_invariant || (operand == kA && call.is_indexed) ||
         is_cheap_to_pack(work, operand) ||
         !any([&](const Kernel& kernel) { return loads_in_place(call, kernel, operand); }));
    orders.may_pack[operand] = may_pack;
    const Input& input = call.inputs[operand];
    for (const bool k_major : {false, true}) {
      const bool is_kept = !stays || k_major == input.k_major || (operand == kA && k_major);
      orders.allowed[operand][k_major] = is_kept && (may_pack || input.aligned[k_major]);
    }
  }
  return orders;
}

// Unless `all` is set, it skips plans that cannot beat one that it has already visited.
template <class Visit>
void for_each_plan(const Library& library, const Signature& call, bool all, Visit visit) {
  if (!call.multiplies) return visit(Plan{});
  auto kernels =
      library.gemms(call.grouping != Grouping::batch, call.inputs[kA].type, call.inputs[kB].type);
  if (call.kernel != nullptr) {
    const auto named = std::ranges::find(kernels, call.kernel);
    kernels = {named, named == kernels.end() ? 0U : 1U};
  }
  const Workload work(call, library.table());
  const Orders orders = orders_for(kernels, work);
  const Tuned* const tuned = tuned_entry(library.table(), call);
  const Kernel* const invariant = call.batch_invariant ? invariant_kernel(kernels, call) : nullptr;
  const int split_k = std::max<int>(call.split_k, call.batch_invariant);
  double least = kNone;
  for (const Kernel* kernel : kernels) {
    const bool is_tuned =
        tuned != nullptr && tuned->kernel == kernel && (tuned->splits == 1 || call.has_workspace);
    const bool has_orders =
        orders.allowed[kA][kernel->k_major[kA]] && orders.allowed[kB][kernel->k_major[kB]];
    if (!(has_orders || is_tuned || takes_any_alignment(*kernel)) || !suits(call, *kernel))
      continue;
    if (invariant != nullptr && kernel->order != invariant->order) continue;
    if (kernel->tuned_only && !is_tuned && call.kernel == nullptr) continue;
    Plan plan{.kernel = kernel,
              .packs = {!loads_in_place(call, *kernel, kA), !loads_in_place(call, *kernel, kB)},
              .tuned = is_tuned};
    const auto is_read = [&](Operand operand) {
      return !plan.packs[operand] || (orders.may_pack[operand] && can_pack(call, *kernel, operand));
    };
    if (!is_read(kA) || !is_read(kB)) continue;
    if (!complete(work, plan, is_tuned ? tuned->splits : split_k,
                  is_tuned ? tuned->width : call.width, all || is_tuned ? kNone : least))
      continue;
    visit(plan);
    least = std::min(least, plan.cycles);
  }
}

bool is_better(const Plan& a, const Plan& b) {
  return a.tuned != b.tuned ? a.tuned : a.cycles < b.cycles;
}

// Calls `visit` with the call as kernels may see it: in its compute type, and in its own.
template <class Visit>
void for_each_type(const Signature& call, Visit visit) {
  if (call.compute_type != Type::f32) {
    Signature computed = call;
    computed.inputs[kA].type = computed.inputs[kB].type = call.compute_type;
    visit(computed);
  }
  visit(call);
}

}  // namespace

bool loads_in_place(const Signature& call, const Kernel& kernel, Operand operand) {
  const bool gathers = kernel.family == Family::tiled && kernel.tiled.gathers_rows && !call.is_far;
  if (operand == kA && call.is_indexed && !gathers) return false;
  if (takes_any_alignment(kernel)) return true;
  if (is_in_pieces(kernel.types[operand])) return false;
  const Input& input = call.inputs[operand];
  const bool k_major = kernel.k_major[operand];
  return input.aligned[k_major] && reaches(kernel, operand, input.widest_stride) &&
         (kernel.family == Family::wgmma ? input.batch_stride < kTensorStrideLimit
                                         : input.whole_chunks[k_major]);
}

Plan best_plan(const Library& library, const Signature& call) {
  // Selection costs more than a launch, and programs repeat their shapes. Tables stay loaded, so an
  // address identifies one.
  struct {
    const Table* table;
    Signature call;
  } const key{&library.table(), call};
  return recent(key, [&] {
    Plan best{.cycles = kNone};
    for_each_type(call, [&](const Signature& typed) {
      Plan own{.cycles = kNone};
      for_each_plan(library, typed, false, [&](const Plan& plan) {
        if (is_better(plan, own)) own = plan;
      });
      if (own.cycles < best.cycles) best = own;  // tuning compared the kernels of only one type
    });
    if (best.cycles == kNone) fail_unserved(library, call);
    return best;
  });
}

std::vector<Plan> ranked_plans(const Library& library, const Signature& call) {
  const Kernel* const best = best_plan(library, call).kernel;
  std::vector<Plan> plans;
  for_each_type(call, [&](const Signature& typed) {
    for_each_plan(library, typed, true, [&](const Plan& plan) { plans.push_back(plan); });
  });
  std::ranges::stable_sort(plans, {},
                           [&](const Plan& x) { return std::pair(x.kernel != best, x.cycles); });
  return plans;
}

Call fallback_of(Call call) {
  call.compute_type = Type::f32;
  call.kernel = nullptr;
  call.width = 0;
  call.has_workspace = false;  // so it is one launch
  call.is_fallback = true;
  return call;
}

}  // namespace gemmsmith
