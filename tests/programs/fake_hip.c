/* A stand-in for libamdhip64 that runs nothing, and prints each launch as a line of JSON.
 * FAKE_HIP_DEVICES holds the devices' full names, separated by spaces; `setting` reads the rest.
 * It shows what the back end does with HIP's answers. test_hip_declarations.py shows that the back
 * end's offsets and constants, which this file repeats, are AMD's. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kOk = 0, kInvalidValue = 1, kNoDevice = 100, kInvalidDevice = 101, kNotFound = 500 };
enum { kNameBytes = 256, kMultiprocessorCount = 63, kNumberOfXccs = 10018, kMaxDevices = 2 };

#ifndef MAJOR
#define MAJOR 7
#endif

typedef struct {
  const Elf64_Ehdr* image;
  int device;
  const char* function;
} Module;

static _Thread_local int current;

static int setting(const char* name, int otherwise) {
  const char* text = getenv(name);
  return text ? (int)strtol(text, nullptr, 10) : otherwise;
}

static int names(char result[kMaxDevices][kNameBytes]) {
  const char* text = getenv("FAKE_HIP_DEVICES");
  const int count = text ? sscanf(text, "%255s %255s", result[0], result[1]) : 0;
  return count > 0 ? count : 0;
}

const char* hipGetErrorString(int error) { return error == kNotFound ? "not found" : "fake fault"; }

int hipGetDeviceCount(int* count) {
  char all[kMaxDevices][kNameBytes];
  *count = names(all);
  return *count > 0 ? kOk : kNoDevice;
}

int hipRuntimeGetVersion(int* version) {
  *version = MAJOR * 10000000 + 2 * 100000 + 345;
  return kOk;
}

static int describe(char* properties, int device, int target_offset) {
  char all[kMaxDevices][kNameBytes] = {0};
  if (device >= names(all)) return kInvalidDevice;
  memcpy(properties, "Fake GPU", sizeof "Fake GPU");
  memcpy(properties + target_offset, all[device], kNameBytes);
  return kOk;
}

#if MAJOR >= 6
int hipGetDevicePropertiesR0600(char* result, int device) { return describe(result, device, 1160); }
#endif
int hipGetDeviceProperties(char* result, int device) { return describe(result, device, 396); }

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  if (attribute == kMultiprocessorCount) {
    *value = setting("FAKE_HIP_UNITS", 3 + device);
  } else if (attribute == kNumberOfXccs && MAJOR >= 7) {
    *value = setting("FAKE_HIP_XCDS", 1);
  } else {
    return kInvalidValue;
  }
  return kOk;
}

int hipGetDevice(int* device) {
  *device = current;
  return kOk;
}

int hipSetDevice(int device) {
  current = device;
  return kOk;
}

int hipModuleLoadData(Module** module, const Elf64_Ehdr* image) {
  if (memcmp(image, ELFMAG, SELFMAG) != 0 || image->e_machine != EM_AMDGPU) return kInvalidValue;
  *module = malloc(sizeof(Module));
  **module = (Module){image, current, nullptr};
  return kOk;
}

int hipModuleUnload(Module* module) {
  free(module);
  return kOk;
}

/* A kernel is found by its descriptor, the symbol NAME.kd. */
int hipModuleGetFunction(Module** function, Module* module, const char* name) {
  char descriptor[512];
  const size_t length = snprintf(descriptor, sizeof descriptor, "%s.kd", name);
  for (size_t at = 0; at + length < module->image->e_shoff; ++at) {
    if (memcmp((const char*)module->image + at, descriptor, length) != 0) continue;
    module->function = name;
    *function = module;
    return kOk;
  }
  return kNotFound;
}

int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Module* function, int threads,
                                                       size_t lds) {
  *blocks = 2;
  return function && threads > 0 && lds == 0 ? kOk : kInvalidValue;
}

int hipFuncGetAttribute(int* value, int attribute, Module* function) {
  *value = setting(attribute == 1 ? "FAKE_HIP_LDS" : "FAKE_HIP_REGISTERS", 0);
  return function && (attribute == 1 || attribute == 4) ? kOk : kInvalidValue;
}

int hipModuleLaunchKernel(Module* function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                          unsigned threads, unsigned block_y, unsigned block_z, unsigned lds,
                          void* stream, void** arguments, void** extra) {
  if (grid_y * grid_z * block_y * block_z != 1 || lds || !arguments[0] || extra)
    return kInvalidValue;
  if (function->device != current || getenv("FAKE_HIP_FAULT")) return kInvalidDevice;
  printf(
      "{\"kernel\": \"%s\", \"machine\": %u, \"device\": %d, \"stream\": %zu, \"blocks\": %u, "
      "\"threads\": %u, \"word\": %d}\n",
      function->function, function->image->e_flags & 0xff, current, (size_t)stream, blocks, threads,
      ((const int*)arguments[0])[setting("FAKE_HIP_WORD", 0)]);
  return kOk;
}

int hipMalloc(void** memory, size_t bytes) {
  *memory = aligned_alloc(256, (bytes + 255) / 256 * 256);
  return kOk;
}

int hipFree(void* memory) {
  free(memory);
  return kOk;
}

/* FAKE_HIP_MEMORY is the word of hipPointerAttribute_t that is not zero. */
int hipPointerGetAttributes(int* attributes, const void* pointer) {
  attributes[setting("FAKE_HIP_MEMORY", 0)] = 1;
  return pointer ? kOk : kInvalidValue;
}

int hipMemcpy(void* target, const void* source, size_t bytes, int kind) {
  memcpy(target, source, bytes);
  return kind == 4 ? kOk : kInvalidValue; /* hipMemcpyDefault */
}

int hipMemsetD8Async(void* memory, unsigned char value, size_t bytes, void* stream) {
  (void)stream;
  memset(memory, value, bytes);
  return kOk;
}

int hipDeviceSynchronize(void) { return kOk; }
