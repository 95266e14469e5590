// The few parts of hip_runtime_api.h that the HIP back end needs, so that ROCm's headers need not
// be installed. tests/runtime/test_hip_declarations.py compares every one with AMD's.
#pragma once

#include <cstddef>

#include "backends/vendor_library.hpp"

namespace gemmsmith::hip {

constexpr int kMultiprocessorCount = 63;  // hipDeviceAttribute_t
constexpr int kNumberOfXccs = 10018;      // from HIP 7
constexpr int kSharedSizeBytes = 1;       // hipFunction_attribute
constexpr int kNumRegs = 4;
constexpr int kMemcpyDefault = 4;  // hipMemcpyKind

// hipDeviceProp_t, of which only the names are read. From HIP 6 on, the function without a suffix
// still fills the older, shorter structure.
template <size_t Before, size_t After>
struct alignas(8) Properties {
  char name[256];
  char before[Before];
  char target[256];  // gcnArchName
  char after[After];
};
using PropertiesR0000 = Properties<140, 140>;
using PropertiesR0600 = Properties<904, 56>;

struct PointerAttributes {
  int type;  // its values changed in HIP 6
  int device;
  void* device_pointer;
  void* host_pointer;
  int is_managed;
  unsigned allocation_flags;
};
constexpr unsigned kMallocFinegrained = 1;

constexpr Symbol<const char*(int)> kGetErrorString{"hipGetErrorString"};
constexpr Symbol<int(int*)> kRuntimeGetVersion{"hipRuntimeGetVersion"};
constexpr Symbol<int(int*)> kGetDeviceCount{"hipGetDeviceCount"};
constexpr Symbol<int(int*)> kGetDevice{"hipGetDevice"};
constexpr Symbol<int(int)> kSetDevice{"hipSetDevice"};
constexpr Symbol<int(PropertiesR0000*, int)> kGetPropertiesR0000{"hipGetDeviceProperties"};
constexpr Symbol<int(PropertiesR0600*, int)> kGetPropertiesR0600{"hipGetDevicePropertiesR0600"};
constexpr Symbol<int(int*, int, int)> kDeviceGetAttribute{"hipDeviceGetAttribute"};
constexpr Symbol<int()> kDeviceSynchronize{"hipDeviceSynchronize"};

constexpr Symbol<int(void**, const void*)> kModuleLoadData{"hipModuleLoadData"};
constexpr Symbol<int(void*)> kModuleUnload{"hipModuleUnload"};
constexpr Symbol<int(void**, void*, const char*)> kModuleGetFunction{"hipModuleGetFunction"};
constexpr Symbol<int(int*, int, void*)> kFuncGetAttribute{"hipFuncGetAttribute"};
constexpr Symbol<int(int*, void*, int, size_t)> kOccupancy{
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor"};
using Launch = int(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds_bytes,
                   void* stream, const void** arguments, void** extra);
constexpr Symbol<Launch> kModuleLaunchKernel{"hipModuleLaunchKernel"};

constexpr Symbol<int(void**, size_t)> kMalloc{"hipMalloc"};
constexpr Symbol<int(void*)> kFree{"hipFree"};
constexpr Symbol<int(void*, const void*, size_t, int)> kMemcpy{"hipMemcpy"};
constexpr Symbol<int(void*, unsigned char, size_t, void*)> kMemsetAsync{"hipMemsetD8Async"};
constexpr Symbol<int(PointerAttributes*, const void*)> kPointerGetAttributes{
    "hipPointerGetAttributes"};

}  // namespace gemmsmith::hip
