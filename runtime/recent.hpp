// Programs repeat their calls, so each thread remembers what was costly to work out.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <span>

#include "gemmsmith/arguments.hpp"

namespace gemmsmith {

// Caches the result of `make`, keyed by the first `used` words. Each call site has its own cache.
template <class Word, size_t kWords, class Make>
auto recent(const std::array<Word, kWords>& words, size_t used, Make make) {
  constexpr int kSlotBits = 8;
  struct Slot {
    size_t used;
    std::array<Word, kWords> words;
    decltype(make()) value;
  };
  thread_local const auto slots = std::make_unique<Slot[]>(1 << kSlotBits);
  const std::span key(words.data(), used);
  u64 hash = 0;
  for (const Word word : key) hash = std::rotl(hash, 9) + word;
  Slot& slot = slots[(hash ^ hash >> 32) * 0x9e3779b97f4a7c15 >> (64 - kSlotBits)];
  if (slot.used != used || !std::equal(key.begin(), key.end(), slot.words.begin())) {
    slot = {used, words, make()};
  }
  return slot.value;
}

}  // namespace gemmsmith
