// The constants of the cost model. They were fitted to times on an H100, as benchmarks/dispatch.py
// gives them, and AMD GPUs borrow them. They rank kernels well; none is a measurement on its own.
#pragma once

namespace gemmsmith::costs {

// In cycles:
constexpr double kLaunch = 1580;
constexpr double kAloneLaunch = 914;  // more for a block that must wait for its predecessor's room
constexpr double kClusterLaunch = 422;
constexpr double kLoadLatency = 1840;
constexpr double kStagedLatency = 1700;
constexpr double kLeastKTile = 177;  // one warp issues its copies, and four wgmmas run in a chain
constexpr double kEngineTile = 602;
constexpr double kProducerTile = 1850;  // to find the next tile
constexpr double kStagedTile = 1190;
constexpr double kReduceLaunch = 2320;
constexpr double kPerPartial = 10.3;
constexpr double kPackLaunch = 4220;
// For each sum that a lane stores:
constexpr double kBoxSum = 15.6;
constexpr double kShiftedSum = 22.5;
constexpr double kPartialSum = 2.01;
constexpr double kStagedSum = 18.4;
constexpr double kFusedSum = 14;        // more with any term
constexpr double kActivatedSum = 28.5;  // and with an activation
// As multiples of the table's cycles for a K tile:
constexpr double kEngineMatrix = 0.903;
constexpr double kPromotedMatrix = 0.916;  // fp8, whose sums are added again
constexpr double kStagedMatrix = 1.24;
constexpr double kGatherMatrix = 1.79;
// In cycles for 128 bytes on one compute unit:
constexpr double kOperandRead = 1.09;     // by wgmma, from shared memory
constexpr double kBusyCacheRead = 0.433;  // from the L2, when all compute units read
constexpr double kArrival = 1.36;         // from any block of the cluster
constexpr double kFetch = 0.158;          // by this block
constexpr double kStagedRead = 2.2;
constexpr double kGatherRead = 15.9;
constexpr double kBoxStore = 1.2;
constexpr double kShiftedStore = 6.71;
constexpr double kPartialStore = 0.685;
constexpr double kStagedStore = 4.07;
constexpr double kLastStore = 0.364;  // more for the last tile, which nothing overlaps
// At the power limit, time follows energy. In cycles:
constexpr double kMatrixEnergy = 0.309;   // for each cycle of the tensor cores
constexpr double kOperandEnergy = 0.756;  // for 128 bytes
constexpr double kCacheEnergy = 0.906;
constexpr double kMemoryEnergy = 0.0225;  // for each cycle of the memory
// As multiples of the time that the bytes take at the memory's peak rate:
constexpr double kRead = 0.758;
constexpr double kUneven = 0.0847;  // more, for the share of the compute units that idle
constexpr double kWritten = 0.926;
constexpr double kWrittenShifted = 1.44;
constexpr double kWrittenInParts =
    0.413;  // more, over the lines in a row of a tile, if tiles share one
constexpr double kReduced = 3.17;
constexpr double kPacked = 1.54;
constexpr double kTransposed = 2.74;
// What a line adds to its own cost of fetching: in a box that the copy engine fills up with zeros;
// and, along K or not, for each halving of its alignment below a cache line's.
constexpr double kZeroFill = 3.27;
constexpr double kStraddle = 0.822;
constexpr double kTransposedStraddle = 1.74;
// The share of their time that the quicker ones add, of things that run side by side:
constexpr double kLoopOverlap = 0.0301;
constexpr double kTileOverlap = 0.0562;
constexpr double kCallOverlap = 0.179;

}  // namespace gemmsmith::costs
