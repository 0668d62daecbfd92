#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "child.h"
#include "frame.h"

namespace bridge {

// `message` must need no escaping.
std::string failureJson(std::string_view code, std::string_view message);

// Keeps one child running, and carries frames to and from it. No sender ever waits for the child.
class Supervisor {
 public:
  using OnReply = std::function<void(const std::string &)>;
  // Gets every frame but replies. `life` counts the children, so that no answer reaches a later one than asked.
  using OnFrame = std::function<void(const Frame &, uint32_t life)>;

  Supervisor(std::vector<std::string> command, OnFrame onFrame);
  ~Supervisor();

  // Call once, when `onFrame` is ready to run.
  void start();
  // No callback runs after this returns, but for the refusal of a later call.
  void stop();

  uint32_t call(std::string method, std::string arguments, OnReply onReply);
  // Drops what is meant for an earlier child, or for one that has long stopped reading. Throws FrameError.
  void send(const Frame &frame, std::optional<uint32_t> life = std::nullopt);

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  void serve(const Child &child);
  bool receive(Decoder &decoder);
  void rest(std::chrono::milliseconds duration);
  void failCalls(const std::string &failure);
  bool enqueue(std::string bytes);
  void flush();
  void wake() const;
  void clearWakes() const;

  const std::vector<std::string> command_;
  const OnFrame onFrame_;
  const std::pair<Socket, Socket> wakes_ = Socket::pair();
  std::atomic<bool> stopping_ = false;
  std::thread thread_;

  // Guards what follows. Only the supervisor's thread changes socket_ and life_.
  std::mutex mutex_;
  Socket socket_;
  uint32_t life_ = 0;
  uint32_t lastCallId_ = 0;
  std::map<uint32_t, OnReply> calls_;
  std::deque<std::string> outbox_;
  size_t sentOfFirst_ = 0;
  size_t queuedBytes_ = 0;
};

}  // namespace bridge
