// The few parts of cuda.h that the CUDA back end needs. A test compares them with the real header.
#pragma once

namespace gemmsmith::cuda {

constexpr int kMultiprocessorCount = 16;  // CUdevice_attribute
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr int kMaxDynamicSharedBytes = 8;  // CUfunction_attribute
constexpr int kClusterDimension = 4;       // CUlaunchAttributeID
constexpr int kProgrammaticSerialization = 6;
constexpr int kUnsigned[] = {0, 1, 2, 4};  // CUtensorMapDataType, from 8 to 64 bits
constexpr int kTf32 = 11;
constexpr int kSwizzle32 = 1;                     // CUtensorMapSwizzle; then 64 and 128 bytes
constexpr int kPromoteNone = 0, kPromote256 = 3;  // CUtensorMapL2promotion

struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

}  // namespace gemmsmith::cuda
