#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

namespace bridge {

// One end of a socket pair. No program that the host starts inherits it.
class Socket {
 public:
  Socket() = default;
  Socket(Socket &&other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket &operator=(Socket &&other) noexcept;
  ~Socket();

  // Throws std::system_error.
  static std::pair<Socket, Socket> pair();

  int descriptor() const { return descriptor_; }
  // Never blocks. Returns how many bytes were taken.
  size_t send(std::string_view bytes) const;

 private:
  explicit Socket(int descriptor);
  int descriptor_ = -1;
};

// A process that does not outlive this object.
class Child {
 public:
  // The process gets `socket` as childDescriptor, and our environment without the settings of the host's launcher.
  // Throws std::system_error.
  Child(std::vector<std::string> command, const Socket &socket);
  Child(const Child &) = delete;
  ~Child();

  void askToStop() const;

 private:
  pid_t id_ = 0;
};

}  // namespace bridge
