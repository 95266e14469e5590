// Compiles only if the CUDA back end's declarations agree with the toolkit's header.
#include <cuda.h>

#include <cstddef>

#include "backends/cuda_driver.hpp"

using namespace gemmsmith::cuda;

static_assert(kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kMaxDynamicSharedBytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kClusterDimension == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
static_assert(kProgrammaticSerialization == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(kUnsigned[0] == CU_TENSOR_MAP_DATA_TYPE_UINT8);
static_assert(kUnsigned[1] == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(kUnsigned[2] == CU_TENSOR_MAP_DATA_TYPE_UINT32);
static_assert(kUnsigned[3] == CU_TENSOR_MAP_DATA_TYPE_UINT64);
static_assert(kTf32 == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
static_assert(kSwizzle32 == CU_TENSOR_MAP_SWIZZLE_32B);
static_assert(kSwizzle32 + 1 == CU_TENSOR_MAP_SWIZZLE_64B);
static_assert(kSwizzle32 + 2 == CU_TENSOR_MAP_SWIZZLE_128B);
static_assert(kPromoteNone == CU_TENSOR_MAP_L2_PROMOTION_NONE);
static_assert(kPromote256 == CU_TENSOR_MAP_L2_PROMOTION_L2_256B);

static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, block) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
