/* A stand-in for libamdhip64 that runs nothing, and prints each launch as a line of JSON.
 * FAKE_HIP_DEVICES holds the devices' full names, separated by spaces. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kOk = 0, kInvalidValue = 1, kNoDevice = 100, kInvalidDevice = 101, kNotFound = 500 };
enum { kNameOffset = 1160, kNameBytes = 256, kMultiprocessorCount = 63, kMaxDevices = 2 };

typedef struct {
  const Elf64_Ehdr* image;
  int device;
  const char* function;
} Module;

static _Thread_local int current;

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

int hipGetDevicePropertiesR0600(char* properties, int device) {
  char all[kMaxDevices][kNameBytes] = {0};
  if (device >= names(all)) return kInvalidDevice;
  memcpy(properties + kNameOffset, all[device], kNameBytes);
  return kOk;
}

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  *value = 3 + device;
  return attribute == kMultiprocessorCount ? kOk : kInvalidValue;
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
  **module = (Module){image, current, NULL};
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

int hipModuleLaunchKernel(Module* function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                          unsigned threads, unsigned block_y, unsigned block_z, unsigned lds,
                          void* stream, void** arguments, void** extra) {
  if (grid_y * grid_z * block_y * block_z != 1 || lds || !arguments[0] || extra)
    return kInvalidValue;
  if (function->device != current || getenv("FAKE_HIP_FAULT")) return kInvalidDevice;
  printf(
      "{\"kernel\": \"%s\", \"machine\": %u, \"device\": %d, \"stream\": %zu, \"blocks\": %u, "
      "\"threads\": %u}\n",
      function->function, function->image->e_flags & 0xff, current, (size_t)stream, blocks,
      threads);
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
