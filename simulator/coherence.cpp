#include "simulator/coherence.hpp"

#include <utility>

#include "simulator/machine.hpp"

namespace gemmsmith::simulator {

Coherence::Event Coherence::now(const Wave& wave) {
  return {{machine->cluster->blocks[0].id, wave.id}, wave.clock[wave.id]};
}

void Coherence::write(const Wave& wave, const void* pointer) { writes_[pointer] = now(wave); }

void Coherence::read(const Wave& wave, const void* pointer) const {
  const auto written = writes_.find(pointer);
  const u32 own = now(wave).wave.first;
  if (written == writes_.end() || written->second.wave.first == own) return;
  const auto [cluster, writer] = written->second.wave;
  const auto shows = [&](const Acquired& each) {
    return each.release.cluster == cluster && each.release.clock[writer] >= written->second.time &&
           wave.clock[each.event.wave.second] >= each.event.time;
  };
  const auto known = acquired_.find(own);
  if (known == acquired_.end() ||
      std::none_of(known->second.rbegin(), known->second.rend(), shows)) {
    fault("global race: it reads what block ", cluster,
          " wrote, with no device-wide fences between");
  }
}

void Coherence::release(Wave& wave) {
  const Id id = now(wave).wave;
  wave.publish(released_.try_emplace(id, Release{id.first, {}}).first->second.clock);
}

void Coherence::synchronise(const Wave& wave, const void* counter) {
  const Id id = now(wave).wave;
  auto& releases = published_[counter];
  observed_[id].insert(observed_[id].end(), releases.begin(), releases.end());
  if (const auto own = released_.find(id); own != released_.end()) releases.push_back(own->second);
}

void Coherence::acquire(Wave& wave) {
  ++wave.clock[wave.id];
  const Event event = now(wave);
  for (const Release& release : std::exchange(observed_[event.wave], {})) {
    acquired_[event.wave.first].push_back({release, event});
  }
}

void release_fence() {
  collective({"a release fence"}, [](Wave& wave) { machine->coherence.release(wave); });
}

void acquire_fence() {
  collective({"an acquire fence"}, [](Wave& wave) { machine->coherence.acquire(wave); });
}

u64* global_atomic(u64* counter, bool synchronises) {
  yield();
  if (synchronises) machine->coherence.synchronise(*lane->wave, counter);
  return static_cast<u64*>(global_write(counter, sizeof *counter));
}

}  // namespace gemmsmith::simulator
