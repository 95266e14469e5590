// A ring of shared-memory stages between one producer warp and the consumer warps of a cluster.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

// Each role walks the ring with a copy of its own.
template <int Stages, int StageBytes, int Cluster>
class Ring {
 public:
  GS_DEVICE Ring(u32 stages, u32 barriers) : stages_(stages), barriers_(barriers) {}

  // Called by the whole block.
  GS_DEVICE void initialise(int consumer_warps) const {
    if (thread_id() < Stages) {
      mbarrier_init(full(thread_id()), 1);
      mbarrier_init(empty(thread_id()), consumer_warps * Cluster);
      async_fence();
    }
    if constexpr (Cluster > 1) {
      cluster_barrier();
    } else {
      barrier();
    }
  }

  GS_DEVICE int stage() const { return stage_; }
  GS_DEVICE u32 data() const { return stages_ + stage_ * StageBytes; }
  GS_DEVICE void advance() {
    if (++stage_ == Stages) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  GS_DEVICE void wait_until_empty() const { mbarrier_wait(empty(stage_), parity_ ^ 1); }
  // Called by one lane; returns the barrier that its copies are to complete on.
  GS_DEVICE u32 expect_stage() const {
    mbarrier_arrive_expecting(full(stage_), StageBytes);
    return full(stage_);
  }
  // A block must outlive the arrivals that its neighbours send it.
  GS_DEVICE void drain() {
    if constexpr (Cluster > 1) {
      for (int i = 0; i < Stages; ++i, advance()) wait_until_empty();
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
  // For a warp with no rows in this tile.
  GS_DEVICE void skip(int tiles) {
    for (int i = 0; i < tiles; ++i, advance()) {
      wait_until_full();
      wave_sync();
      release(stage_);
    }
  }

 private:
  GS_DEVICE u32 full(int stage) const { return barriers_ + stage * 8; }
  GS_DEVICE u32 empty(int stage) const { return barriers_ + (Stages + stage) * 8; }

  u32 stages_, barriers_;
  int stage_ = 0;
  u32 parity_ = 0;
};

}  // namespace gemmsmith
