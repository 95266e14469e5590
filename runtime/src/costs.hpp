// The constants of the cost model. They were fitted to times on an H100, as benchmarks/dispatch.py
// gives them, and AMD GPUs borrow them. They rank kernels well; none is a measurement on its own.
#pragma once

namespace gemmsmith::costs {

// In cycles:
constexpr double kLaunch = 2000;
constexpr double kAloneLaunch = 905;  // more for a block that must wait for its predecessor's room
constexpr double kClusterLaunch = 434;
constexpr double kLoadLatency = 1950;
constexpr double kStagedLatency = 2000;
constexpr double kLeastKTile = 201;  // one warp issues its copies, and four wgmmas run in a chain
constexpr double kEngineTile = 668;
constexpr double kProducerTile = 1840;  // to find the next tile
constexpr double kStagedTile = 1110;
constexpr double kReduceLaunch = 3030;
constexpr double kPerPartial = 9.86;
constexpr double kPackLaunch = 2750;
// For each sum that a lane stores:
constexpr double kBoxSum = 15;
constexpr double kShiftedSum = 27;
constexpr double kPartialSum = 1.86;
constexpr double kStagedSum = 17.4;
constexpr double kFusedSum = 15;        // more with any term
constexpr double kActivatedSum = 36.9;  // and with an activation
// As multiples of the table's cycles for a K tile:
constexpr double kEngineMatrix = 0.825;
constexpr double kPromotedMatrix = 0.803;  // fp8, whose sums are added again
constexpr double kStagedMatrix = 1.25;
constexpr double kGatherMatrix = 1.81;
// In cycles for 128 bytes on one compute unit:
constexpr double kOperandRead = 1.24;     // by wgmma, from shared memory
constexpr double kBusyCacheRead = 0.344;  // from the L2, when all compute units read
constexpr double kArrival = 1.35;         // from any block of the cluster
constexpr double kFetch = 0.179;          // by this block
constexpr double kStagedRead = 2.2;
constexpr double kGatherRead = 14.3;
constexpr double kBoxStore = 0.746;
constexpr double kShiftedStore = 5.26;
constexpr double kPartialStore = 0.95;
constexpr double kStagedStore = 15.6;
constexpr double kLastStore = 0.305;  // more for the last tile, which nothing overlaps
// At the power limit, time follows energy. In cycles:
constexpr double kMatrixEnergy = 0.281;   // for each cycle of the tensor cores
constexpr double kOperandEnergy = 0.538;  // for 128 bytes
constexpr double kCacheEnergy = 1.15;
constexpr double kMemoryEnergy = 0.0422;  // for each cycle of the memory
// As multiples of the time that the bytes take at the memory's peak rate:
constexpr double kRead = 0.95;
constexpr double kUneven = 0.108;  // more, for the share of the compute units that idle
constexpr double kWritten = 1.05;
constexpr double kWrittenShifted = 1.57;
constexpr double kWrittenInParts =
    0.439;  // more, over the lines in a row of a tile, if tiles share one
constexpr double kReduced = 2.46;
constexpr double kPacked = 1.42;
constexpr double kTransposed = 2.74;
// What a line adds to its own cost of fetching: in a box that the copy engine fills up with zeros;
// and, along K or not, for each halving of its alignment below a cache line's.
constexpr double kZeroFill = 4.67;
constexpr double kStraddle = 0.957;
constexpr double kTransposedStraddle = 1.5;
// The share of their time that the quicker ones add, of things that run side by side:
constexpr double kLoopOverlap = 0.0269;
constexpr double kTileOverlap = 0.103;
constexpr double kCallOverlap = 0.168;

}  // namespace gemmsmith::costs
