// Rings of shared-memory stages between one producer warp and the consumer warps.
#pragma once

#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

// The producer and each consumer keep their own position in the ring. A stage is free once the
// consumers of all `Cluster` blocks have released it.
template <int MaxStages, int Cluster>
class Ring {
 public:
  static constexpr int kBarrierBytes = 16 * MaxStages;

  GS_DEVICE Ring(u32 data, u32 barriers, int stages, int stage_bytes)
      : data_(data), barriers_(barriers), stages_(stages), stage_bytes_(stage_bytes) {}

  // Called by one lane of each consumer warp, of which `Readers` read any one stage. They share the
  // work, since a warp initialises only one mbarrier at a time, at some 30 ns each.
  template <int Warps, int Readers = Warps, int Fillers = 1>
  GS_DEVICE void initialise(int warp) const {
    GS_UNROLL
    for (int first = 0; first < MaxStages; first += Warps) {
      if (first + warp >= stages_) break;
      mbarrier_init(full(first + warp), Fillers);
      mbarrier_init(empty(first + warp), Readers * Cluster);
    }
  }

  GS_DEVICE int stage() const { return stage_; }
  GS_DEVICE u32 offset() const { return stage_ * stage_bytes_; }
  GS_DEVICE u32 data() const { return data_ + offset(); }
  GS_DEVICE void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  // Skips the stages of a tile that the other ping-pong consumer takes.
  GS_DEVICE void advance(int tiles) {
    GS_ROLLED
    for (stage_ += tiles; stage_ >= stages_; stage_ -= stages_) parity_ ^= 1;
  }

  GS_DEVICE void wait_until_empty() const { mbarrier_wait(empty(stage_), parity_ ^ 1); }
  // Called by one lane. The stage is full once copies of `bytes` complete on the returned barrier.
  GS_DEVICE u32 fill(int bytes) const {
    mbarrier_arrive_expecting(full(stage_), bytes);
    return full(stage_);
  }
  // Fills `count` stages, each with `bytes` that `load` copies in one lane. All lanes call
  // `also`. This loop paces small tiles.
  template <class Load, class... Also>
  GS_DEVICE void fill(int count, int bytes, const Load& load, const Also&... also) {
    GS_ROLLED
    for (int i = 0; i < count; ++i, advance()) {
      wait_until_empty();
      if (elect_one()) load(data(), i, fill(bytes));
      (also(data(), i, full(stage_)), ...);
    }
  }
  // A block must outlive the arrivals that its neighbours send it.
  GS_DEVICE void drain() {
    if constexpr (Cluster > 1) {
      GS_ROLLED
      for (int i = 0; i < stages_; ++i, advance()) wait_until_empty();
    }
  }

  GS_DEVICE void wait_until_full() const { mbarrier_wait(full(stage_), parity_); }
  GS_DEVICE void release(int stage) const {
    if constexpr (Cluster > 1) {
      if (lane_id() < Cluster) mbarrier_arrive(empty(stage), lane_id());
    } else {
      if (lane_id() == 0) mbarrier_arrive(empty(stage));
    }
  }
  // Releases stages unread, for a warp with no rows in this tile.
  GS_DEVICE void skip(int tiles) {
    GS_ROLLED
    for (int i = 0; i < tiles; ++i, advance()) {
      wait_until_full();
      wave_sync();
      release(stage_);
    }
  }

 private:
  GS_DEVICE u32 full(int stage) const { return barriers_ + stage * 8; }
  GS_DEVICE u32 empty(int stage) const { return barriers_ + (MaxStages + stage) * 8; }

  u32 data_, barriers_;
  int stages_, stage_bytes_;
  int stage_ = 0;
  u32 parity_ = 0;
};

// Only the producer runs the scheduler, ahead of the consumers, and hands them each tile.
class WorkQueue {
  static constexpr int kDepth = 4;
  static constexpr int kWords = sizeof(Work) / sizeof(int);
  using Words = Vec<int, kWords>;

 public:
  static constexpr int kBytes = kDepth * (sizeof(Work) + 16);

  GS_DEVICE explicit WorkQueue(u32 lds)
      : ring_(lds, lds + kDepth * sizeof(Work), kDepth, sizeof(Work)) {}

  template <int Warps>
  GS_DEVICE void initialise(int warp) const {
    ring_.initialise<Warps>(Warps - 1 - warp);
  }

  GS_DEVICE void push(const Work& work) {
    ring_.wait_until_empty();
    if (lane_id() == 0) {
      lds_store(ring_.data(), bit_cast<Words>(work));
      ring_.fill(0);
    }
    ring_.advance();
  }
  GS_DEVICE void close() { push({.depth = -1}); }

  GS_DEVICE bool pop(Work& work) {
    ring_.wait_until_full();
    Words words{};
    if (lane_id() == 0) words = lds_load<Words>(ring_.data());  // the lane that releases the slot
    ring_.release(ring_.stage());
    ring_.advance();
    // ptxas serialises the wgmmas unless it knows that the main loop's control values are uniform.
    GS_UNROLL
    for (int i = 0; i < kWords; ++i) words[i] = shuffle(words[i], 0);
    work = bit_cast<Work>(words);
    return work.depth >= 0;
  }

 private:
  Ring<kDepth, 1> ring_;
};

}  // namespace gemmsmith
