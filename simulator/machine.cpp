// Runs the clusters of a launch, and implements barriers and exchanges between lanes.
#include "simulator/machine.hpp"

#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <utility>

namespace gemmsmith::simulator {

constinit thread_local Machine* machine = nullptr;
constinit thread_local Lane* lane = nullptr;

namespace {

// The nine extra cache lines keep the lanes' stacks in different cache sets.
constexpr size_t kStackBytes = 64 * 1024 + 9 * 64;

// Returns the lane, or the scheduler, that runs after this lane has ended.
Lane& run_lane(Lane& self) {
  Wave& wave = *self.wave;
  try {
    machine->simulation.kernel->code.entry(machine->simulation.arguments);
    if (self.index == 0) wave.site = {"the kernel's end"};
    check_converged({"the kernel's end"});
    if (&self != &wave.lanes.back()) return (&self)[1];
    if (!wave.copies.empty() || !wave.tma_stores.empty() || !wave.wgmma_groups.empty()) {
      fault("the wave ended with asynchronous work in flight");
    }
  } catch (const std::exception& error) {
    machine->fault = std::string(error.what()) + " (block " + std::to_string(wave.block->id) +
                     ", thread " + std::to_string(wave.first_thread + self.index) + ")";
  }
  return machine->scheduler;
}

void start(Cluster& cluster, u32 first_block) {
  char* stacks = cluster.stacks.get();
  const int wave_size = machine->simulation.table->wave_size;
  const int block_waves = machine->simulation.kernel->threads / wave_size;
  cluster.barrier = {};
  for (Block& block : cluster.blocks) {
    block.id = first_block++;
    block.lds.allocate(0, 0);
    block.barrier = {};
    block.warpgroup_barriers.clear();
    block.mbarriers.clear();
  }
  for (int id = 0; id < std::ssize(cluster.waves); ++id) {
    Wave& wave = cluster.waves[id];
    wave.block = &cluster.blocks[id / block_waves];
    wave.id = id;
    wave.first_thread = id % block_waves * wave_size;
    wave.clock = {};
    wave.clock[id] = 1;
    wave.lanes.resize(wave_size);
    wave.parked = wave.lanes.data();
    wave.ready = [] { return true; };
    for (int index = 0; index < wave_size; ++index) {
      Lane& each = wave.lanes[index];
      each.wave = &wave;
      each.index = index;
      each.fiber.start({std::exchange(stacks, stacks + kStackBytes), kStackBytes},
                       [&each]() -> Fiber& {
                         lane = &run_lane(each);
                         return lane->fiber;
                       });
    }
  }
}

// Runs a cluster until it ends or yields, and returns whether it has ended.
bool advance(Cluster& cluster) {
  machine->cluster = &cluster;
  const u64 yields = machine->yields;
  for (bool progress = true; progress;) {
    progress = false;
    for (Wave& wave : cluster.waves) {
      if (wave.parked == nullptr || !wave.ready()) continue;
      progress = true;
      switch_to(*std::exchange(wave.parked, nullptr));
      if (!machine->fault.empty()) return false;
    }
    if (machine->yields != yields) return false;
  }
  for (const Wave& wave : cluster.waves) {
    if (wave.parked == nullptr) continue;
    fault("divergent barrier: wave ", wave.id, " of block ", wave.block->id, " waits at ",
          wave.site.name, " that the other waves never reach");
  }
  return true;
}

// A few clusters are resident, and take turns at their atomics. The others start when one ends, in
// no simple order, so a kernel may count on neither.
void run_all(std::vector<Cluster>& resident, u32 cluster_size) {
  constexpr u64 kMaxYields = 1 << 16;
  std::vector<u32> waiting(machine->simulation.blocks / cluster_size);
  std::iota(waiting.rbegin(), waiting.rend(), 0);
  std::minstd_rand random(waiting.size());
  if (machine->simulation.kernel->combines) std::ranges::shuffle(waiting, random);
  std::vector<Cluster*> idle, running;
  for (Cluster& cluster : resident) idle.push_back(&cluster);
  while (machine->fault.empty() && !(waiting.empty() && running.empty())) {
    if (!waiting.empty() && !idle.empty() && (running.empty() || random() % 2 == 0)) {
      start(*idle.back(), waiting.back() * cluster_size);
      running.push_back(idle.back());
      idle.pop_back();
      waiting.pop_back();
    }
    std::swap(running[random() % running.size()], running.back());
    if (advance(*running.back())) {
      idle.push_back(running.back());
      running.pop_back();
      machine->yields = 0;
    } else if (machine->yields > kMaxYields) {
      fault("it spins on an atomic, waiting for a block that may not be resident");
    }
  }
}

size_t block_waves() { return machine->cluster->waves.size() / machine->cluster->blocks.size(); }

void arrive(Wave& wave, Barrier& barrier, size_t waves) {
  if (wave.arrived_in) fault("the wave arrives at a barrier before it has waited for the last");
  wave.publish(barrier.gathering);
  wave.arrived_in = barrier.generation;
  if (++barrier.arrived == static_cast<int>(waves)) barrier.complete();
}

void leave(Wave& wave, const Barrier& barrier) {
  if (!wave.arrived_in) fault("the wave waits for a barrier that it has not arrived at");
  wait_until([&wave, &barrier] { return barrier.generation != wave.arrived_in; });
  wave.arrived_in.reset();
  wave.clock.join(barrier.released);
}

void meet(Wave& wave, Barrier& barrier, size_t waves) {
  arrive(wave, barrier, waves);
  leave(wave, barrier);
}

template <class Operation>
int exchange(const char* name, int value, int argument, Operation operation) {
  Lane& self = *lane;
  self.value = value;
  self.result = argument;
  collective({name}, operation);
  return self.result;
}

}  // namespace

void switch_to(Lane& next) { std::exchange(lane, &next)->fiber.switch_to(next.fiber); }

void check_converged(Site site) {
  const Site first = lane->wave->site;
  if (std::strcmp(first.name, site.name) == 0 && first.line == site.line) return;
  fault("divergent lanes: this one reached ", site.name, " while lane 0 is at ", first.name);
}

void wait_until(std::function<bool()> ready) {
  if (ready()) return;
  lane->wave->ready = std::move(ready);
  lane->wave->parked = lane;
  switch_to(machine->scheduler);
}

void yield() {
  ++machine->yields;
  lane->wave->ready = [] { return true; };
  lane->wave->parked = lane;
  switch_to(machine->scheduler);
}

const char* run(const Simulation& simulation) {
  static thread_local std::string report;
  const Kernel& kernel = *simulation.kernel;
  const u32 size = kernel.cluster[0] * kernel.cluster[1];
  Machine state(simulation);
  machine = &state;
  lane = &state.scheduler;
  std::vector<Cluster> resident(kernel.combines ? 3 : 1);
  for (Cluster& cluster : resident) {
    cluster.stacks = std::make_unique_for_overwrite<char[]>(kStackBytes * size * kernel.threads);
    cluster.blocks.resize(size);
    cluster.waves = std::vector<Wave>(size * kernel.threads / simulation.table->wave_size);
  }
  try {
    run_all(resident, size);
  } catch (const std::exception& error) {
    state.fault = error.what();
  }
  if (state.banks) state.banks->report();
  machine = nullptr;
  lane = nullptr;
  report = state.fault;
  return report.empty() ? nullptr : report.c_str();
}

int thread_id() { return lane->wave->first_thread + lane->index; }
u32 block_id() { return lane->wave->block->id; }
u32 block_count() { return machine->simulation.blocks; }

void barrier(int line) {
  collective({"a barrier", line},
             [](Wave& wave) { meet(wave, wave.block->barrier, block_waves()); });
}

void barrier_arrive(int line) {
  collective({"an arrival at a barrier", line},
             [](Wave& wave) { arrive(wave, wave.block->barrier, block_waves()); });
}

void barrier_wait(int line) {
  collective({"a barrier", line}, [](Wave& wave) { leave(wave, wave.block->barrier); });
}

void cluster_barrier() {
  collective({"a cluster barrier"}, [](Wave& wave) {
    meet(wave, machine->cluster->barrier, machine->cluster->waves.size());
  });
}

void warpgroup_barrier(int warpgroup) {
  collective({"a warpgroup barrier"},
             [=](Wave& wave) { meet(wave, wave.block->warpgroup_barriers[warpgroup], 4); });
}

void wave_sync() {
  collective({"a wave sync"}, [](Wave& /*wave*/) {});
}

int shuffle(int value, int source) {
  return exchange("a shuffle", value, source, [](Wave& wave) {
    for (Lane& each : wave.lanes) each.result = wave.lanes.at(each.result).value;
  });
}

int uniform(int value) {
  return exchange("a uniform value", value, value, [](Wave& wave) {
    for (const Lane& each : wave.lanes) {
      if (each.value != wave.lanes[0].value) fault("a value taken as uniform differs among lanes");
    }
  });
}

int count_lanes(bool vote) {
  return exchange("a vote", vote, 0, [](Wave& wave) {
    int count = 0;
    for (const Lane& each : wave.lanes) count += each.value;
    for (Lane& each : wave.lanes) each.result = count;
  });
}

int count_lanes_before(bool vote) {
  return exchange("a vote", vote, 0, [](Wave& wave) {
    int count = 0;
    for (Lane& each : wave.lanes) each.result = std::exchange(count, count + each.value);
  });
}

}  // namespace gemmsmith::simulator
