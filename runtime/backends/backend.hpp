// What runs kernels: the HIP runtime, the CUDA driver or the simulator.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "api/call.hpp"

namespace gemmsmith {

// The launches of one call.
struct Submission {
  const Table& table;
  const Call* call;  // or null, for a launch that touches only `memory`
  std::span<char> workspace;
  void* stream;
  bool starts_early = true;  // allow a dependent launch; see dependent_launch_wait
  std::span<const Region> memory = {};
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string architecture() const = 0;
  // The product, and the version and path of the vendor's library, in one line for people.
  virtual std::string description() const { return "the " + architecture() + " simulator"; }

  virtual int compute_units(const Table& table) const = 0;
  // A partitioned GPU has fewer XCDs, each of the same size.
  virtual int xcds(const Table& table) const {
    return std::clamp(compute_units(table) * table.xcds / table.compute_units, 1, table.xcds);
  }
  // Called once, before any of the rest.
  virtual void attach(const Table& /*table*/) {}

  // Makes this device the thread's current one, if it is not. Returns what `leave` must restore.
  virtual std::intptr_t enter() = 0;
  virtual void leave(std::intptr_t previous) noexcept = 0;

  // The rest is called between `enter` and `leave`.
  virtual int blocks_per_cu(const Kernel& kernel) = 0;
  virtual void launch(const Submission& submission, const Kernel& kernel, u32 blocks,
                      const void* arguments) = 0;
  virtual void clear(const Submission& submission, std::span<char> memory) = 0;
  virtual TensorMap tensor_map(const TensorShape& shape) = 0;

  virtual void* allocate(size_t bytes) = 0;
  virtual void free(void* memory) = 0;
  virtual void copy(void* target, const void* source, size_t bytes) = 0;
  virtual void synchronize() = 0;
};

class CurrentDevice {
 public:
  explicit CurrentDevice(Backend& backend) : backend_(backend), previous_(backend.enter()) {}
  ~CurrentDevice() { backend_.leave(previous_); }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

 private:
  Backend& backend_;
  std::intptr_t previous_;
};

std::unique_ptr<Backend> open_gpu(int ordinal);
std::unique_ptr<Backend> open_simulator(const std::string& architecture);

}  // namespace gemmsmith
