#include "fiber.hpp"

#include <boost/context/fiber.hpp>
#include <utility>

namespace gemmsmith::simulator {
namespace {

using boost::context::fiber;

struct BorrowedStack {
  std::span<char> memory;
  boost::context::stack_context allocate() const {
    return {.size = memory.size(), .sp = std::to_address(memory.end())};
  }
  void deallocate(boost::context::stack_context& /*stack*/) const {}
};

// Boost hands the state of a suspended fiber to the one that resumes, which puts it here.
constinit thread_local fiber* suspended = nullptr;

}  // namespace

struct Fiber::Context : fiber {};

Fiber::Fiber() : context_(std::make_unique<Context>()) {}
Fiber::Fiber(Fiber&& other) noexcept = default;
Fiber::~Fiber() = default;

void Fiber::start(std::span<char> stack, std::function<Fiber&()> body) {
  fiber& own = *context_;
  own = fiber(std::allocator_arg, BorrowedStack{stack},
              [&own, body = std::move(body)](fiber&& from) -> fiber {
                *suspended = std::move(from);
                fiber& next = *body().context_;
                suspended = &own;
                return std::move(next);
              });
}

void Fiber::switch_to(Fiber& next) {
  suspended = context_.get();
  fiber from = std::move(*next.context_).resume();
  *suspended = std::move(from);
}

}  // namespace gemmsmith::simulator
