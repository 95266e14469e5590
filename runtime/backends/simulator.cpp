// Runs kernels on the simulator inside a libgemmsmith_<arch>_simulator.so.
#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/backend.hpp"
#include "error.hpp"

namespace gemmsmith {
namespace {

constexpr std::align_val_t kAlignment{256};

// A kernel may touch only the memory that the caller passed in.
std::vector<Region> regions_of(const Submission& submission) {
  if (submission.call == nullptr) return {submission.memory.begin(), submission.memory.end()};
  const Call& call = *submission.call;
  std::vector<Region> regions{{submission.workspace.data(),
                               submission.workspace.data() + submission.workspace.size(), true}};
  const auto add_ints = [&](const int* list, i64 count) {
    const auto* const bytes = reinterpret_cast<const char*>(list);
    if (list != nullptr) regions.push_back({bytes, bytes + count * sizeof(int), false});
  };
  if (call.is_ragged()) add_ints(call.offsets, call.groups);
  add_ints(call.gather.indices, call.m);
  add_ints(call.row_groups.ends, call.m);
  add_ints(call.row_groups.ids, call.m);
  for (const Problem& problem : call.problems()) {
    for (const OperandRow& row : kOperandRows) {
      const Footprint footprint = call.footprint(problem, row.operand);
      regions.push_back({footprint.begin, footprint.end, row.use == kOutput});
    }
  }
  return regions;
}

// The rules of cuTensorMapEncodeTiled.
bool can_be_encoded(const TensorShape& shape) {
  const u64 strides = shape.strides[0] | shape.strides[1];
  const u32 row_bytes = shape.box[0] * shape.element_bytes;
  return (std::bit_cast<u64>(shape.base) | strides) % 16 == 0 && strides >> 40 == 0 &&
         std::ranges::all_of(shape.extents, [](u64 x) { return x >= 1 && x <= u64{1} << 32; }) &&
         std::ranges::all_of(shape.box, [](u32 x) { return x >= 1 && x <= 256; }) &&
         (shape.swizzles ? row_bytes == 32 || row_bytes == 64 || row_bytes == 128
                         : row_bytes % 16 == 0);
}

class SimulatorBackend final : public Backend {
 public:
  explicit SimulatorBackend(std::string architecture) : architecture_(std::move(architecture)) {}

  std::string architecture() const override { return architecture_; }
  int compute_units(const Table& table) const override { return table.compute_units; }
  std::intptr_t enter() override { return 0; }
  void leave(std::intptr_t /*previous*/) noexcept override {}
  int blocks_per_cu(const Kernel& kernel) override { return kernel.blocks_per_cu; }

  void launch(const Submission& submission, const Kernel& kernel, u32 blocks,
              const void* arguments) override {
    const auto regions = regions_of(submission);
    const Table& table = submission.table;
    if (kernel.grouped) {
      // Every block walks all the groups: side by side on a GPU, but here one after another.
      // Kernels are persistent, so fewer blocks give the same result.
      constexpr u32 kMaxVisits = 1 << 17;
      const u32 clusters = std::max(kMaxVisits / std::max(submission.call->groups, 1), 1U);
      blocks = std::min(blocks, clusters * kernel.cluster[0] * kernel.cluster[1]);
    }
    if (const char* fault =
            table.simulate({&table, &kernel, blocks, arguments, regions.data(), regions.size()})) {
      fail(GEMMSMITH_FAILED, "the simulator stopped ", kernel.name, ": ", fault);
    }
  }

  void clear(const Submission& /*submission*/, std::span<char> memory) override {
    std::memset(memory.data(), 0, memory.size());
  }

  TensorMap tensor_map(const TensorShape& shape) override {
    if (!can_be_encoded(shape)) fail(GEMMSMITH_FAILED, "a tensor map is past the limits of TMA");
    static_assert(sizeof shape <= sizeof(TensorMap));
    TensorMap map{};
    std::memcpy(map.words, &shape, sizeof shape);
    return map;
  }

  void* allocate(size_t bytes) override { return operator new(bytes, kAlignment); }
  void free(void* memory) override { operator delete(memory, kAlignment); }
  void copy(void* target, const void* source, size_t bytes) override {
    std::memcpy(target, source, bytes);
  }
  void synchronize() override {}

 private:
  std::string architecture_;
};

}  // namespace

std::unique_ptr<Backend> open_simulator(const std::string& architecture) {
  return std::make_unique<SimulatorBackend>(architecture);
}

}  // namespace gemmsmith
