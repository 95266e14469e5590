// Runs a launch cluster by cluster, and implements barriers and exchanges between lanes.
#include "simulator/machine.hpp"

#include <cstring>
#include <memory>
#include <utility>

namespace gemmsmith::simulator {

constinit thread_local Machine* machine = nullptr;
constinit thread_local Lane* lane = nullptr;

namespace {

using boost::context::fiber;

// The nine extra cache lines keep the lanes' stacks in different cache sets.
constexpr size_t kStackBytes = 64 * 1024 + 9 * 64;

struct BorrowedStack {
  char* top;
  boost::context::stack_context allocate() const { return {.size = kStackBytes, .sp = top}; }
  void deallocate(boost::context::stack_context& /*stack*/) const {}
};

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

void start_cluster(u32 first_block, char* stacks) {
  const int wave_size = machine->simulation.table->wave_size;
  const int block_waves = machine->simulation.kernel->threads / wave_size;
  machine->cluster_barrier = {};
  for (Block& block : machine->blocks) {
    block.id = first_block++;
    block.lds.allocate(0, 0);
    block.barrier = {};
    block.warpgroup_barriers.clear();
    block.mbarriers.clear();
  }
  for (int id = 0; id < std::ssize(machine->waves); ++id) {
    Wave& wave = machine->waves[id];
    wave.block = &machine->blocks[id / block_waves];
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
      each.fiber =
          fiber(std::allocator_arg, BorrowedStack{stacks += kStackBytes}, [&each](fiber&& from) {
            machine->previous->fiber = std::move(from);
            Lane& next = run_lane(each);
            machine->previous = std::exchange(lane, &next);
            return std::move(next.fiber);
          });
    }
  }
}

void run_cluster() {
  for (bool progress = true; progress;) {
    progress = false;
    for (Wave& wave : machine->waves) {
      if (wave.parked == nullptr || !wave.ready()) continue;
      progress = true;
      switch_to(*std::exchange(wave.parked, nullptr));
      if (!machine->fault.empty()) return;
    }
  }
  for (const Wave& wave : machine->waves) {
    if (wave.parked == nullptr) continue;
    fault("divergent barrier: wave ", wave.id, " of block ", wave.block->id, " waits at ",
          wave.site.name, " that the other waves never reach");
  }
}

size_t block_waves() { return machine->waves.size() / machine->blocks.size(); }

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

void switch_to(Lane& next) {
  machine->previous = std::exchange(lane, &next);
  fiber from = std::move(next.fiber).resume();
  machine->previous->fiber = std::move(from);
}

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

const char* run(const Simulation& simulation) {
  static thread_local std::string report;
  const Kernel& kernel = *simulation.kernel;
  const size_t cluster = static_cast<size_t>(kernel.cluster[0]) * kernel.cluster[1];
  const auto stacks =
      std::make_unique_for_overwrite<char[]>(cluster * kernel.threads * kStackBytes);
  Machine state(simulation);
  machine = &state;
  lane = &state.scheduler;
  state.blocks.resize(cluster);
  state.waves = std::vector<Wave>(cluster * kernel.threads / simulation.table->wave_size);
  try {
    for (u32 block = 0; block < simulation.blocks && state.fault.empty(); block += cluster) {
      start_cluster(block, stacks.get());
      run_cluster();
    }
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
  collective({"a cluster barrier"},
             [](Wave& wave) { meet(wave, machine->cluster_barrier, machine->waves.size()); });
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

}  // namespace gemmsmith::simulator
