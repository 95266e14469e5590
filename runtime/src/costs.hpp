// The constants of the cost model. benchmarks/fit.py fits them to times on an H100, and AMD GPUs
// borrow them. They are chosen to rank kernels well, so none is a measurement on its own.
#pragma once

namespace gemmsmith::costs {

// In cycles:
constexpr double kLaunch = 2300;
constexpr double kAloneLaunch = 600;  // more for a block that must wait for its predecessor's room
constexpr double kClusterLaunch = 300;
constexpr double kLoadLatency = 2000;
constexpr double kStagedLatency = 1200;
constexpr double kLeastKTile = 230;  // one warp issues its copies, and four wgmmas run in a chain
constexpr double kEngineTile = 700;
constexpr double kProducerTile = 1500;  // to find the next tile
constexpr double kStagedTile = 2000;
constexpr double kReduceLaunch = 1800;
constexpr double kPerPartial = 15;
constexpr double kPackLaunch = 3400;
// For each sum that a lane stores:
constexpr double kBoxSum = 10;
constexpr double kShiftedSum = 45;
constexpr double kPartialSum = 3;
constexpr double kStagedSum = 20;
constexpr double kFusedSum = 10;      // more with any term
constexpr double kActivatedSum = 25;  // and with an activation
// As multiples of the table's cycles for a K tile:
constexpr double kEngineMatrix = 0.95;
constexpr double kPromotedMatrix = 1;  // fp8, whose sums are added again
constexpr double kStagedMatrix = 1.1;
constexpr double kGatherMatrix = 1.5;
// In cycles for 128 bytes on one compute unit:
constexpr double kOperandRead = 1;      // by wgmma, from shared memory
constexpr double kBusyCacheRead = 0.5;  // from the L2, when all compute units read
constexpr double kArrival = 1.5;        // from any block of the cluster
constexpr double kStagedRead = 2;
constexpr double kGatherRead = 20;
constexpr double kBoxStore = 2.5;
constexpr double kShiftedStore = 3;
constexpr double kPartialStore = 1;
constexpr double kStagedStore = 4;
constexpr double kLastStore = 0.5;  // more for the last tile, which nothing overlaps
// At the power limit, time follows energy. In cycles:
constexpr double kMatrixEnergy = 0.8;    // for each cycle of the tensor cores
constexpr double kOperandEnergy = 0.25;  // for 128 bytes
constexpr double kCacheEnergy = 0.4;
constexpr double kMemoryEnergy = 0.2;  // for each cycle of the memory
// As multiples of the time that the bytes take at the memory's peak rate:
constexpr double kRead = 1;
constexpr double kWritten = 1.15;
constexpr double kWrittenShifted = 1.5;
constexpr double kWrittenInParts =
    0.5;  // more, over the lines in a row of a tile, if tiles share one
constexpr double kReduced = 3;
constexpr double kPacked = 1.9;
constexpr double kTransposed = 3;
// As multiples of a line's cost: in a box that the copy engine fills up with zeros, and across two
// cache lines, along K or not.
constexpr double kZeroFill = 1.9;
constexpr double kStraddle = 1.25;
constexpr double kTransposedStraddle = 1.5;
// The share of their time that the quicker ones add, of things that run side by side:
constexpr double kLoopOverlap = 0.08;
constexpr double kTileOverlap = 0.08;
constexpr double kCallOverlap = 0.08;

}  // namespace gemmsmith::costs
