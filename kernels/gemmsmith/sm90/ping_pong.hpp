// Consumer warpgroups that take turns on the tensor cores, so that each one's wgmmas hide the
// others' remaining work.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

enum class Handoff : u8 {
  nothing,
  tile,  // two alternate, each with its own tiles, to hide the epilogue
  skew,  // all share a tile, and run its last K tiles one after another, to hide the epilogue
};

// `At` is the granularity of the alternation; `await` and `pass` do nothing at any other.
template <Handoff At>
class PingPong {
 public:
  static constexpr int kBytes = 24;

  GS_DEVICE PingPong(u32 barriers, int warpgroup)
      : own_(barriers + 8 * warpgroup), parity_(warpgroup == 0 ? 1 : 0) {}

  // Called by one lane of each warp.
  GS_DEVICE void initialise(int warp) const {
    if (At != Handoff::nothing && warp % 4 == 3) mbarrier_init(own_, 4);
  }

  GS_DEVICE void await(Handoff handoff) {
    if (handoff != At) return;
    mbarrier_wait(own_, parity_);
    parity_ ^= 1;
  }
  GS_DEVICE void pass(Handoff handoff) const {
    if (handoff != At) return;
    if (lane_id() == 0) mbarrier_arrive(At == Handoff::skew ? own_ + 8 : own_ ^ 8);
    wave_sync();  // or ptxas keeps the main loop's addresses out of its uniform registers
  }

 private:
  u32 own_, parity_;
};

}  // namespace gemmsmith
