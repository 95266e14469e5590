// Programs repeat their calls, so each thread remembers what was costly to work out.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <memory>

#include "gemmsmith/arguments.hpp"

namespace gemmsmith {

// Caches the result of `make` under the bytes of `key`. Each call site has its own cache.
template <class Key, class Make>
auto recent(const Key& key, Make make) {
  constexpr int kSlotBits = 8;
  using Words = std::array<u64, sizeof key / sizeof(u64)>;
  struct Slot {
    Words words;
    decltype(make()) value;
  };
  thread_local const auto slots = std::make_unique<Slot[]>(1 << kSlotBits);
  Words words;
  static_assert(sizeof words == sizeof key);
  std::memcpy(words.data(), &key, sizeof key);
  u64 hash = 0;
  for (const u64 word : words) hash = std::rotl(hash, 9) + word;
  Slot& slot = slots[(hash ^ hash >> 32) * 0x9e3779b97f4a7c15 >> (64 - kSlotBits)];
  if (slot.words != words) slot = {words, make()};
  return slot.value;
}

}  // namespace gemmsmith
