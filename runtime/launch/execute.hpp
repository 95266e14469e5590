// Turns a plan into launches: upload a list, pack inputs, multiply, reduce.
#pragma once

#include "api/device.hpp"
#include "select/plan.hpp"

namespace gemmsmith {

// The kernels that a plan launches beside its own; null where it needs none.
struct Helpers {
  Helpers(const Library& library, const Call& call, const Plan& plan);
  void require_built(const Library& library, const Plan& plan) const;  // with its own kernel

  const Kernel* uploader;
  const Kernel* packer;
  const Kernel* reducer;
  Plan fallback;  // the native launch of an emulated call; see Guard
};

// Launches up to `blocks` of a kernel that belongs to no product, and touches only `memory`.
void launch_helper(gemmsmith_device& device, const Kernel& kernel, i64 blocks,
                   const void* arguments, std::span<const Region> memory, void* stream);

// Checks all that can be checked before the first launch.
void execute(gemmsmith_device& device, const Call& call, const Plan& plan,
             std::span<char> workspace, void* stream);

}  // namespace gemmsmith
