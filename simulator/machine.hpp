// The state of a simulated launch. Each lane is a fiber. The lanes of a wave run one after another
// up to their next collective operation, and a wave runs until it must wait for another.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <sstream>
#include <vector>

#include "library/table.hpp"
#include "simulator/banks.hpp"
#include "simulator/builtins.hpp"
#include "simulator/coherence.hpp"
#include "simulator/fiber/fiber.hpp"

namespace gemmsmith::simulator {

struct Wave;

// One block's LDS, with the access history that detects races.
class Lds {
 public:
  void allocate(u32 bytes, int waves);
  bool allocated() const { return !words_.empty(); }

  char* read(const Wave& wave, u32 address, u32 bytes);
  char* write(const Wave& wave, u32 address, u32 bytes);
  // An asynchronous copy claims its target when issued; nothing may touch that until it lands.
  void claim(const Wave& wave, u32 address, u32 bytes);
  char* land(u32 address, u32 bytes);

 private:
  enum class State : u8 { unwritten, written, in_flight };
  struct Word {
    u32 readers = 0;         // a bit for each wave, since the last write
    u32 written_at[2] = {};  // for each half, which different waves may write
    u8 writers[2] = {};
    State state = State::unwritten;
  };

  void check_range(u32 address, u32 bytes) const;

  std::vector<char> data_;
  std::vector<Word> words_;
  std::vector<u32> read_at_;  // [wave][word]
};

// Work that was issued, and is done as late as the kernel's waits allow.
using Deferred = std::function<void()>;

struct Barrier {
  int arrived = 0;
  u32 generation = 0;
  Clock gathering{}, released{};

  void complete() {
    released = gathering;
    arrived = 0;
    ++generation;
  }
};

struct MBarrier : Barrier {
  int arrivals = 0;
  i64 bytes_missing = 0;
  std::vector<Deferred> copies;
};

struct Block {
  u32 id = 0;
  Lds lds;
  Barrier barrier;
  std::map<int, Barrier> warpgroup_barriers;
  std::map<u32, MBarrier> mbarriers;
};

struct Lane {
  Fiber fiber;
  Wave* wave = nullptr;
  int index = 0;
  // What the lane brings to a collective operation.
  const void* inputs[4] = {};
  void* output = nullptr;
  int value = 0, result = 0;
};

// An operation that all lanes must reach together.
struct Site {
  const char* name;
  int line = 0;
};

struct Wave {
  Block* block = nullptr;
  int id = 0;  // in the cluster
  int first_thread = 0;
  std::vector<Lane> lanes;
  Clock clock{};
  Site site{};
  Lane* parked = nullptr;
  std::function<bool()> ready;    // whether `parked` may go on
  std::optional<u32> arrived_in;  // the generation of a barrier that it has yet to wait for
  std::deque<Deferred> copies;
  std::deque<Deferred> tma_stores;
  std::vector<Deferred> open_wgmmas;
  std::deque<std::vector<Deferred>> wgmma_groups;

  // Orders this wave's earlier accesses before any wave that later joins `other`.
  void publish(Clock& other) {
    other.join(clock);
    ++clock[id];
  }
};

// Sorted, disjoint address ranges.
class Ranges {
 public:
  Ranges(const Simulation& simulation, bool writable);
  bool contain(const char* begin, u64 bytes) const;
  void add(const char* begin, u64 bytes);

 private:
  std::vector<std::pair<const char*, const char*>> ranges_;
};

// The blocks that share a barrier; usually one.
struct Cluster {
  std::unique_ptr<char[]> stacks;
  std::vector<Block> blocks;
  std::vector<Wave> waves;
  Barrier barrier;
};

struct Machine {
  explicit Machine(const Simulation& given)
      : simulation(given),
        readable(given, false),
        writable(given, true),
        banks(BankCounter::if_wanted(given)) {}

  const Simulation& simulation;
  Ranges readable, writable;
  std::unique_ptr<BankCounter> banks;
  Coherence coherence;
  Cluster* cluster = nullptr;  // the one that is running
  u64 yields = 0;
  Lane scheduler;
  std::string fault;
};

extern constinit thread_local Machine* machine;
extern constinit thread_local Lane* lane;

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fault(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

void switch_to(Lane& next);
void check_converged(Site site);
// Parks the wave until `ready`. Only inside a collective operation.
void wait_until(std::function<bool()> ready);

// Lets other blocks run before this lane goes on.
void yield();

// Runs `operation` once, when every lane of the wave has arrived.
template <class Operation>
void collective(Site site, Operation operation) {
  Lane& self = *lane;
  Wave& wave = *self.wave;
  if (self.index == 0) {
    wave.site = site;
  } else if (wave.site.name != site.name || wave.site.line != site.line) {
    check_converged(site);
  }
  if (&self != &wave.lanes.back()) return switch_to((&self)[1]);
  if (machine->banks) machine->banks->count();
  operation(wave);
  switch_to(wave.lanes.front());
}

}  // namespace gemmsmith::simulator
