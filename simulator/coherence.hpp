// Checks what one block reads of another's writes. A GPU shows them only after the writer's release
// fence, an atomic of each on one address, and the reader's acquire fence.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "simulator/clock.hpp"

namespace gemmsmith::simulator {

struct Wave;

class Coherence {
 public:
  void write(const Wave& wave, const void* pointer);
  void read(const Wave& wave, const void* pointer) const;
  void release(Wave& wave);
  void synchronise(const Wave& wave, const void* counter);
  void acquire(Wave& wave);

 private:
  // A wave of the launch: the first block of its cluster, and its number there.
  using Id = std::pair<u32, int>;
  struct Event {
    Id wave;
    u32 time;
  };
  // All that a cluster's wave knew at its release fence.
  struct Release {
    u32 cluster;
    Clock clock;
  };
  struct Acquired {
    Release release;
    Event event;
  };

  static Event now(const Wave& wave);

  std::unordered_map<const void*, Event> writes_;  // by their first byte
  std::unordered_map<const void*, std::vector<Release>> published_;
  std::map<Id, Release> released_;
  std::map<Id, std::vector<Release>> observed_;
  std::map<u32, std::vector<Acquired>> acquired_;  // by cluster
};

}  // namespace gemmsmith::simulator
