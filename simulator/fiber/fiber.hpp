// A lane's own stack and place in the code. It hides Boost, so that the rest of the simulator can
// be compiled when gemmsmith is installed, and without it.
#pragma once

#include <functional>
#include <memory>
#include <span>

namespace gemmsmith::simulator {

class Fiber {
 public:
  Fiber();
  Fiber(Fiber&& other) noexcept;
  ~Fiber();

  // `body` runs at the first switch to this fiber, and returns the one that follows it.
  void start(std::span<char> stack, std::function<Fiber&()> body);
  // Suspends this fiber, which is the one that is running.
  void switch_to(Fiber& next);

 private:
  struct Context;
  std::unique_ptr<Context> context_;
};

}  // namespace gemmsmith::simulator
