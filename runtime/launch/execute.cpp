#include "launch/execute.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <random>
#include <utility>

#include "error.hpp"
#include "launch/flat_arguments.hpp"
#include "launch/tensor_maps.hpp"
#include "select/select.hpp"

namespace gemmsmith {
namespace {

constexpr i64 kMaxTiles = (i64{1} << 31) - 1;

class Execution {
 public:
  Execution(gemmsmith_device& device, const Call& call, const Plan& plan, std::span<char> workspace,
            void* stream, Guard guard = {})
      : backend_(*device.backend),
        device_units_(device.compute_units),
        call_(call),
        plan_(plan),
        layout_(call, plan),
        helpers_(device.library, call, plan),
        submission_{device.library.table(), &call, workspace, stream},
        base_(workspace.data() +
              (-std::bit_cast<u64>(workspace.data()) % WorkspaceLayout::kAlignment)) {
    require(std::ssize(workspace) >= layout_.bytes, "the workspace has ", workspace.size(),
            " bytes, but this call needs ", layout_.bytes, "; see gemmsmith_workspace_size");
    helpers_.require_built(device.library, plan);
    arguments_ = {.xcds = device.xcds,
                  .tiles = {},
                  .problem = call.problems()[0],
                  .list = nullptr,
                  .offsets = call.offsets,
                  .grouping = call.grouping,
                  .groups = call.groups,
                  .splits = plan.combines() ? 1 : plan.splits,
                  .partials = plan.partials(),
                  .split_stride = layout_.split_stride,
                  .tile_group = 1,
                  .staggers = call.batch_invariant ? 0 : 1,
                  .block_shifts = {call.inputs[kA].block_shift, call.inputs[kB].block_shift},
                  .alpha = call.alpha,
                  .beta = call.beta,
                  .epilogue = call.epilogue,
                  .sharing = {},
                  .guard = plan.is_emulated()
                               ? Guard{reinterpret_cast<u64*>(base_ + layout_.flag), 0}
                               : guard,
                  .gather = call.gather};
    if (call.row_groups.ends != nullptr) {
      arguments_.offsets = call.row_groups.ends;
      arguments_.group_ids = call.row_groups.ids;
      arguments_.groups = static_cast<int>(call.m);
    }
  }

  u64* flag() const { return arguments_.guard.flag; }
  const Plan& fallback() const { return helpers_.fallback; }

  void run() {
    if (plan_.kernel && plan_.kernel->family == Family::flat) return multiply_slabs(*plan_.kernel);
    const u32 gemm_blocks =
        plan_.kernel ? blocks(*plan_.kernel, plan_.width, arguments_.splits) : 0;
    const u32 reduce_blocks =
        helpers_.reducer ? blocks(*helpers_.reducer, helpers_.reducer->tile[1], 1) : 0;
    if (helpers_.uploader) {
      upload();
    } else {
      place_partials(arguments_.problem, 0);
    }
    if (plan_.kernel) {
      if (helpers_.packer) pack(*plan_.kernel);
      multiply(*plan_.kernel, gemm_blocks);
    }
    if (helpers_.reducer) {
      arguments_.splits = arguments_.tile_group = arguments_.xcds = 1;
      arguments_.epilogue.plain = call_.epilogue.plain && call_.output() == Type::bf16;
      order_tiles(*helpers_.reducer, helpers_.reducer->tile[1]);
      backend_.launch(submission_, *helpers_.reducer, reduce_blocks, &arguments_);
    }
  }

 private:
  static std::pair<i64, i64> grid_of(const Problem& problem, const Kernel& kernel, int width) {
    return {divide_up(problem.m, cluster_extent(kernel, kA, width)),
            divide_up(problem.n, cluster_extent(kernel, kB, width))};
  }

  void order_tiles(const Kernel& kernel, int width) {
    if (kernel.grouped) return;
    const auto [rows, columns] = grid_of(arguments_.problem, kernel, width);
    const auto in_matrix = static_cast<u32>(rows * columns * arguments_.splits);
    const i64 depth = round_up(divide_up(arguments_.problem.k, arguments_.splits), kernel.tile[2]);
    arguments_.tiles = {in_matrix * call_.groups,
                        in_matrix * call_.groups,
                        in_matrix * call_.groups == columns,
                        static_cast<u32>(depth),
                        Reciprocal(in_matrix),
                        TileGrid<Reciprocal>(rows, columns, arguments_.tile_group)};
  }

  void share_tiles() {
    // Tags differ from launch to launch, so what a workspace holds matches one only by chance.
    static std::atomic<u64> next_tag = u64{std::random_device()()} << 32 | std::random_device()();
    constexpr u64 kStep = 0x9e3779b97f4a7c15 * kMaxShares;
    const Shares shares(call_, plan_);
    arguments_.tiles.count = shares.whole + shares.runs;
    arguments_.tiles.whole = shares.whole;
    arguments_.tiles.is_one_row = 0;
    arguments_.sharing = {
        static_cast<u32>(shares.tiles),
        Reciprocal(shares.depth),
        Reciprocal(shares.run),
        (next_tag.fetch_add(kStep, std::memory_order_relaxed) | kMaxShares) & -u64{kMaxShares},
        reinterpret_cast<u64*>(base_ + layout_.counters),
        base_ + layout_.partials};
  }

  // Kernels are persistent: the grid is what fits on the GPU at once, or the tiles if fewer.
  u32 blocks(const Kernel& kernel, int width, int splits) {
    const i64 cluster = i64{kernel.cluster[0]} * kernel.cluster[1];
    i64 tiles = 0;
    for (const Problem& problem : call_.problems()) {
      const auto [rows, columns] = grid_of(problem, kernel, width);
      tiles += columns * (call_.grouping == Grouping::ragged_m
                              ? std::min<i64>(rows + call_.groups, problem.m)
                              : rows * call_.batch());
    }
    if (plan_.combines()) {
      const Shares shares(call_, plan_);
      tiles = shares.whole + shares.runs;
    }
    require(tiles <= kMaxTiles / splits, "this call has more than the limit of ", kMaxTiles,
            " tiles");
    // Skinny blocks are light, so the GPU itself hands out their tiles.
    if (kernel.family == Family::skinny && !kernel.grouped)
      return std::min(tiles * splits, 64 * resident(kernel));
    return std::min(tiles * splits, std::max<i64>(resident(kernel) / cluster, 1)) * cluster;
  }

  i64 resident(const Kernel& kernel) {
    return i64{call_.compute_units} * backend_.blocks_per_cu(kernel);
  }

  void place_partials(Problem& problem, i64 offset) const {
    if (plan_.partials() == 0) return;
    const i64 row_bytes = WorkspaceLayout::partial_row_bytes(call_, problem);
    problem.operands[kPartial] = {base_ + layout_.partials + offset, row_bytes,
                                  size_of(call_.accumulator()),
                                  call_.grouping == Grouping::ragged_m ? 0 : problem.m * row_bytes};
  }

  void upload() {
    const u32 present = call_.epilogue.present | (plan_.partials() > 0 ? 1U << kPartial : 0);
    const int words =
        UploadArguments::kSizeWords + UploadArguments::kMatrixWords * std::popcount(present);
    UploadArguments batch{reinterpret_cast<Problem*>(base_ + layout_.list), 0, words, present, {}};
    arguments_.list = batch.target;
    i64 partial_offset = 0;
    for (const Problem& given : call_.problems()) {
      Problem problem = given;
      place_partials(problem, partial_offset);
      partial_offset += WorkspaceLayout::partial_bytes(call_, problem);
      void* next =
          mempcpy(batch.words + i64{words} * batch.count++, &problem, offsetof(Problem, operands));
      for (int operand = 0; operand < kOperands; ++operand) {
        if (present >> operand & 1)
          next = mempcpy(next, &problem.operands[operand], sizeof(Matrix));
      }
      if (batch.count == UploadArguments::kCapacity / words || &given == &call_.problems().back()) {
        backend_.launch(submission_, *helpers_.uploader, 1, &batch);
        batch.target += std::exchange(batch.count, 0);
      }
    }
  }

  // Copies or splits inputs into the workspace, and points the problem at the results.
  void pack(const Kernel& kernel) {
    const Kernel& packer = *helpers_.packer;
    PackArguments pack{.jobs = {}, .first_job_blocks = 0, .flag = flag()};
    i64 needed[2] = {};
    for (const Operand operand : {kA, kB}) {
      if (!plan_.packs[operand]) continue;
      const bool k_major = kernel.k_major[operand];
      const auto oriented = [&](const Matrix& x) { return k_major ? x : transposed(x); };
      const PackedInput packed(call_, kernel, operand);
      Matrix& matrix = arguments_.problem.operands[operand];
      const Matrix target{base_ + layout_.packed[operand], packed.stride,
                          size_of(kernel.types[operand]),
                          packed.batch > 1 ? packed.lines * packed.stride : 0};
      pack.jobs[operand] = {oriented(matrix),
                            target,
                            static_cast<int>(packed.batch),
                            static_cast<int>(packed.lines),
                            static_cast<int>(k_major ? call_.k : packed.length),
                            operand == kA ? std::exchange(arguments_.gather, {}) : RowIndices{}};
      matrix = oriented(target);
      const int chunks = plan_.is_emulated() ? kPieces : kPackRows;  // of a thread
      needed[operand] = divide_up(packed.bytes(), i64{16} * chunks * packer.threads);
    }
    if (plan_.is_emulated()) {
      arguments_.problem.k = static_cast<int>(stored_depth(kernel.types[kA], call_.k));
      backend_.clear(submission_, {base_ + layout_.flag, sizeof(u64)});
    }
    const i64 total = needed[kA] + needed[kB];
    // Leave one block spare: each job's share is rounded up, and a second wave would double the
    // time.
    const i64 grid = std::clamp<i64>(resident(packer) - 1, 1, total);
    pack.first_job_blocks = divide_up(needed[kA] * grid, total);
    backend_.launch(submission_, packer,
                    pack.first_job_blocks + divide_up(needed[kB] * grid, total), &pack);
  }

  void multiply_slabs(const Kernel& kernel) {
    const Slabs slabs(call_, kernel, resident(kernel));
    // The GPU hands out the slabs in order, which its memory serves best.
    constexpr i64 kMaxGrid = 1 << 20;  // HIP counts a grid's threads in 32 bits
    const i64 most = call_.compute_units < device_units_ ? resident(kernel) : kMaxGrid;
    const auto grid = static_cast<u32>(std::min(slabs.count, most));
    const FlatArguments arguments = flat_arguments(call_, kernel, slabs, resident(kernel));
    submission_.starts_early = grid >= resident(kernel);  // as in `multiply`
    backend_.launch(submission_, kernel, grid, &arguments);
  }

  void multiply(const Kernel& kernel, u32 grid) {
    if (kernel.memory_op == MemoryOp::atomic) {
      backend_.clear(submission_,
                     {base_ + layout_.partials, static_cast<size_t>(layout_.split_stride)});
    }
    arguments_.epilogue.plain &= kernel.output == call_.output();
    // The tiles that one XCD works on together should cover a square.
    const double area =
        1.0 * tile_extent(kernel, kA, plan_.width) * tile_extent(kernel, kB, plan_.width);
    const double side = std::sqrt(area * grid / arguments_.xcds);
    arguments_.tile_group =
        std::max(1, static_cast<int>(std::lround(side / cluster_extent(kernel, kA, plan_.width))));
    order_tiles(kernel, plan_.width);
    if (plan_.combines()) share_tiles();
    if (kernel.family != Family::wgmma) {
      // With a dependent launch, small blocks crowd onto the first compute units that become free.
      constexpr double kShort = 18000;
      Submission submission = submission_;
      submission.starts_early = plan_.cycles < kShort || grid >= resident(kernel);
      return backend_.launch(submission, kernel, grid, &arguments_);
    }

    TensorArguments tensors = tensor_arguments(backend_, call_, kernel, plan_.width, arguments_);
    advise_cache(tensors);
    if (plan_.dynamic_tiles) {
      tensors.tile_counter = reinterpret_cast<u32*>(base_ + layout_.tile_counter);
      backend_.clear(submission_, {base_ + layout_.tile_counter, sizeof(u32)});
    }
    backend_.launch(submission_, kernel, grid, &tensors);
  }

  Backend& backend_;
  int device_units_;
  const Call& call_;
  const Plan& plan_;
  WorkspaceLayout layout_;
  Helpers helpers_;
  Submission submission_;
  char* base_;
  Arguments arguments_{};
};

}  // namespace

Helpers::Helpers(const Library& library, const Call& call, const Plan& plan)
    : uploader(call.grouping == Grouping::list ? &library.helper(Role::upload) : nullptr),
      packer(plan.is_emulated()                 ? &library.helper(Role::split)
             : plan.packs[kA] || plan.packs[kB] ? &library.packer(call.inputs[kA].type)
                                                : nullptr),
      reducer(plan.reduces() ? &library.reducer(call.grouping != Grouping::batch,
                                                call.accumulator(), call.custom)
                             : nullptr),
      fallback(plan.is_emulated() ? best_plan(library, fallback_of(call)) : Plan{}) {}

void Helpers::require_built(const Library& library, const Plan& plan) const {
  for (const Kernel* kernel : {plan.kernel, uploader, packer, reducer, fallback.kernel}) {
    if (kernel != nullptr) library.require_built(*kernel);
  }
}

void launch_helper(gemmsmith_device& device, const Kernel& kernel, i64 blocks,
                   const void* arguments, std::span<const Region> memory, void* stream) {
  device.library.require_built(kernel);
  const i64 resident = i64{device.compute_units} * device.backend->blocks_per_cu(kernel);
  device.backend->launch({device.library.table(), nullptr, {}, stream, true, memory}, kernel,
                         std::min(blocks, 8 * resident), arguments);
}

void execute(gemmsmith_device& device, const Call& call, const Plan& plan,
             std::span<char> workspace, void* stream) {
  Execution execution(device, call, plan, workspace, stream);
  const CurrentDevice current(*device.backend);
  execution.run();
  if (!plan.is_emulated()) return;
  const Call native = fallback_of(call);
  Execution(device, native, execution.fallback(), workspace, stream, {execution.flag(), 1}).run();
}

}  // namespace gemmsmith
