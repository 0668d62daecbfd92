#include "supervisor.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace bridge {
namespace {

using namespace std::chrono_literals;

// The host waits three seconds for a module to unload.
constexpr auto stopGrace = 2500ms;
constexpr auto longestRest = 5000ms;
constexpr auto steadyLife = 10s;
// Room for the gate's 1 MiB of arguments with every byte escaped.
constexpr size_t maxCallBytes = size_t{8} << 20;

int millisecondsUntil(std::chrono::steady_clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  return static_cast<int>(std::max(left, 0ms).count());
}

std::string stoppedJson() { return failureJson("not_running", "The agent has been stopped."); }

}  // namespace

std::string failureJson(std::string_view code, std::string_view message) {
  return R"({"ok":false,"error":")" + std::string(message) + R"(","code":")" + std::string(code) + R"("})";
}

Supervisor::Supervisor(std::vector<std::string> command, OnFrame onFrame)
    : command_(std::move(command)), onFrame_(std::move(onFrame)) {}

Supervisor::~Supervisor() { stop(); }

void Supervisor::start() { thread_ = std::thread(&Supervisor::run, this); }

void Supervisor::stop() {
  stopping_ = true;
  wake();
  if (thread_.joinable()) thread_.join();
}

uint32_t Supervisor::call(std::string method, std::string arguments, OnReply onReply) {
  std::unique_lock lock(mutex_);
  const uint32_t id = ++lastCallId_;
  std::string refusal;
  if (stopping_) {
    refusal = stoppedJson();
  } else if (method.size() + arguments.size() > maxCallBytes) {
    refusal = failureJson("limit_exceeded", "The arguments are over the limit of 1 MiB. Pass large data as a file.");
  } else if (!enqueue(encode({Kind::call, id, {std::move(method), std::move(arguments)}}))) {
    refusal = failureJson("unavailable", "The agent is not taking calls. Try again, or reload the module.");
  } else {
    calls_.emplace(id, std::move(onReply));
    return id;
  }
  lock.unlock();
  onReply(refusal);
  return id;
}

void Supervisor::send(const Frame &frame, std::optional<uint32_t> life) {
  auto bytes = encode(frame);
  const std::lock_guard lock(mutex_);
  if (life.value_or(life_) == life_) enqueue(std::move(bytes));
}

void Supervisor::run() {
  auto pause = 0ms;
  while (!stopping_) {
    const auto started = Clock::now();
    auto failure = failureJson("interrupted",
                               "The agent's process ended during the call, which may or may not have taken effect. "
                               "It is starting again: check, then try again. If this repeats, read the host's log.");
    try {
      auto [ours, theirs] = Socket::pair();
      // The child's parent-death signal follows the thread that started it, which is why this one does.
      const Child child(command_, theirs);
      theirs = Socket();
      {
        const std::lock_guard lock(mutex_);
        socket_ = std::move(ours);
      }
      serve(child);
    } catch (const std::system_error &error) {
      failure = failureJson("unavailable", "The agent's Node runtime cannot start (" + error.code().message() +
                                               "). Install the bundle again.");
    } catch (const FrameError &) {
      // A child that garbles the stream is replaced like one that died.
    }
    failCalls(failure);
    if (Clock::now() - started > steadyLife) pause = 0ms;
    rest(pause);
    pause = std::clamp(pause * 2, 100ms, longestRest);
  }
  failCalls(stoppedJson());
}

void Supervisor::serve(const Child &child) {
  Decoder decoder;
  std::optional<Clock::time_point> deadline;
  while (!deadline || Clock::now() < *deadline) {
    // The bridge stays up meanwhile: the agent may need other modules in order to stop cleanly.
    if (stopping_ && !deadline) {
      child.askToStop();
      deadline = Clock::now() + stopGrace;
    }
    pollfd watched[] = {{socket_.descriptor(), POLLIN, 0}, {wakes_.first.descriptor(), POLLIN, 0}};
    {
      const std::lock_guard lock(mutex_);
      flush();
      if (!outbox_.empty()) watched[0].events |= POLLOUT;
    }
    poll(watched, std::size(watched), deadline ? millisecondsUntil(*deadline) : -1);
    if (watched[1].revents != 0) clearWakes();
    if ((watched[0].revents & ~POLLOUT) != 0 && !receive(decoder)) return;
  }
}

// False once the child has closed its end.
bool Supervisor::receive(Decoder &decoder) {
  char bytes[64 * 1024];
  const ssize_t count = recv(socket_.descriptor(), bytes, sizeof bytes, MSG_DONTWAIT);
  if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
  decoder.push({bytes, static_cast<size_t>(count)});
  while (const auto frame = decoder.next()) {
    if (frame->kind != Kind::reply) {
      onFrame_(*frame, life_);
      continue;
    }
    std::unique_lock lock(mutex_);
    const auto answered = calls_.extract(frame->id);
    lock.unlock();
    if (answered) answered.mapped()(frame->fields[0]);
  }
  return true;
}

void Supervisor::rest(std::chrono::milliseconds duration) {
  const auto deadline = Clock::now() + duration;
  while (!stopping_ && Clock::now() < deadline) {
    pollfd watched{wakes_.first.descriptor(), POLLIN, 0};
    poll(&watched, 1, millisecondsUntil(deadline));
    clearWakes();
  }
}

// A call that was reported as failed is never handed to the next child.
void Supervisor::failCalls(const std::string &failure) {
  std::unique_lock lock(mutex_);
  const auto calls = std::exchange(calls_, {});
  socket_ = Socket();
  outbox_.clear();
  sentOfFirst_ = queuedBytes_ = 0;
  ++life_;
  lock.unlock();
  for (const auto &[id, onReply] : calls) onReply(failure);
}

// The caller holds the mutex, as for flush.
bool Supervisor::enqueue(std::string bytes) {
  if (queuedBytes_ > maxFrameBytes) return false;
  queuedBytes_ += bytes.size();
  outbox_.push_back(std::move(bytes));
  flush();
  if (!outbox_.empty()) wake();
  return true;
}

void Supervisor::flush() {
  while (!outbox_.empty()) {
    const std::string_view first = outbox_.front();
    sentOfFirst_ += socket_.send(first.substr(sentOfFirst_));
    if (sentOfFirst_ < first.size()) return;
    queuedBytes_ -= std::exchange(sentOfFirst_, 0);
    outbox_.pop_front();
  }
}

void Supervisor::wake() const { wakes_.second.send("!"); }

void Supervisor::clearWakes() const {
  char bytes[256];
  while (recv(wakes_.first.descriptor(), bytes, sizeof bytes, MSG_DONTWAIT) > 0) {
  }
}

}  // namespace bridge
