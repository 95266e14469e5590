// Programs repeat their calls, so each thread remembers what was costly to work out.
#pragma once

#include <array>
#include <bit>
#include <memory>

#include "gemmsmith/arguments.hpp"

namespace gemmsmith {

// What `make` gives for this key, which is not all zeros. Each call site has its own memory.
template <class Word, size_t kWords, class Make>
auto recent(const std::array<Word, kWords>& key, Make make) {
  constexpr int kSlotBits = 8;
  struct Slot {
    std::array<Word, kWords> key;
    decltype(make()) value;
  };
  thread_local const auto slots = std::make_unique<Slot[]>(1 << kSlotBits);
  u64 hash = 0;
  for (const Word word : key) hash = std::rotl(hash, 9) + word;
  Slot& slot = slots[(hash ^ hash >> 32) * 0x9e3779b97f4a7c15 >> (64 - kSlotBits)];
  if (slot.key != key) slot = {key, make()};
  return slot.value;
}

}  // namespace gemmsmith
