// The constants of the cost model. benchmarks/fit.py fits them to times on an H100, and AMD GPUs
// borrow them. They are chosen to rank kernels well, so none is a measurement on its own.
#pragma once

namespace gemmsmith::costs {

// In cycles:
constexpr double kLaunch = 2020;
constexpr double kAloneLaunch = 711;  // more for a block that must wait for its predecessor's room
constexpr double kClusterLaunch = 339;
constexpr double kLoadLatency = 1730;
constexpr double kStagedLatency = 1120;
constexpr double kLeastKTile = 185;  // one warp issues its copies, and four wgmmas run in a chain
constexpr double kEngineTile = 633;
constexpr double kProducerTile = 1530;  // to find the next tile
constexpr double kStagedTile = 2330;
constexpr double kReduceLaunch = 1450;
constexpr double kPerPartial = 11.9;
constexpr double kPackLaunch = 2760;
// For each sum that a lane stores:
constexpr double kBoxSum = 8.69;
constexpr double kShiftedSum = 34.6;
constexpr double kPartialSum = 2.27;
constexpr double kStagedSum = 18.7;
constexpr double kFusedSum = 8.92;      // more with any term
constexpr double kActivatedSum = 18.2;  // and with an activation
// As multiples of the table's cycles for a K tile:
constexpr double kEngineMatrix = 0.906;
constexpr double kPromotedMatrix = 0.982;  // fp8, whose sums are added again
constexpr double kStagedMatrix = 1.47;
constexpr double kGatherMatrix = 1.86;
// In cycles for 128 bytes on one compute unit:
constexpr double kOperandRead = 0.825;    // by wgmma, from shared memory
constexpr double kBusyCacheRead = 0.745;  // from the L2, when all compute units read
constexpr double kArrival = 1.23;         // from any block of the cluster
constexpr double kStagedRead = 2.01;
constexpr double kGatherRead = 20.2;
constexpr double kBoxStore = 2.24;
constexpr double kShiftedStore = 3.48;
constexpr double kPartialStore = 0.71;
constexpr double kStagedStore = 4.05;
constexpr double kLastStore = 0.407;  // more for the last tile, which nothing overlaps
// At the power limit, time follows energy. In cycles:
constexpr double kMatrixEnergy = 0.232;   // for each cycle of the tensor cores
constexpr double kOperandEnergy = 0.666;  // for 128 bytes
constexpr double kCacheEnergy = 1.14;
constexpr double kMemoryEnergy = 0.0677;  // for each cycle of the memory
// As multiples of the time that the bytes take at the memory's peak rate:
constexpr double kRead = 0.803;
constexpr double kWritten = 1.05;
constexpr double kWrittenShifted = 1.43;
constexpr double kWrittenInParts =
    0.441;  // more, over the lines in a row of a tile, if tiles share one
constexpr double kReduced = 3.63;
constexpr double kPacked = 1.82;
constexpr double kTransposed = 2.86;
// As multiples of a line's cost: in a box that the copy engine fills up with zeros, and across two
// cache lines, along K or not.
constexpr double kZeroFill = 1.85;
constexpr double kStraddle = 1.31;
constexpr double kTransposedStraddle = 1.37;
// The share of their time that the quicker ones add, of things that run side by side:
constexpr double kLoopOverlap = 0.0312;
constexpr double kTileOverlap = 0.0461;
constexpr double kCallOverlap = 0.166;

}  // namespace gemmsmith::costs
