#include "child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "frame.h"

extern char **environ;

namespace bridge {
namespace {

// The launcher of a Logos release sets these for the host's own programs. With them, Node would load the host's
// libraries in place of its own, and would take the host's path for its own.
bool isForHostOnly(std::string_view variable) {
  const auto name = variable.substr(0, variable.find('='));
  return name == "LD_PRELOAD" || name == "LD_LIBRARY_PATH" || name == "__BUNDLE_REAL_EXE";
}

std::vector<char *> childEnvironment() {
  std::vector<char *> variables;
  for (char **variable = environ; variable && *variable; ++variable) {
    if (!isForHostOnly(*variable)) variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  return variables;
}

}  // namespace

// Above childDescriptor, so that handing a socket to the child always makes a copy that survives exec.
Socket::Socket(int descriptor) : descriptor_(fcntl(descriptor, F_DUPFD_CLOEXEC, childDescriptor + 1)) {
  close(descriptor);
}

Socket &Socket::operator=(Socket &&other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::pair<Socket, Socket> Socket::pair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) throw std::system_error(errno, std::generic_category());
  std::pair<Socket, Socket> sockets{Socket(ends[0]), Socket(ends[1])};
  if (sockets.first.descriptor_ < 0 || sockets.second.descriptor_ < 0) {
    throw std::system_error(EMFILE, std::generic_category());
  }
  return sockets;
}

size_t Socket::send(std::string_view bytes) const {
  const ssize_t sent = ::send(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  return sent < 0 ? 0 : static_cast<size_t>(sent);
}

Child::Child(std::vector<std::string> command, const Socket &socket) {
  std::vector<char *> arguments;
  for (auto &word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const auto environment = childEnvironment();

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  // The host reads its token from standard input.
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, socket.descriptor(), childDescriptor);
  const int error = posix_spawn(&id_, arguments[0], &files, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category());
}

Child::~Child() {
  kill(id_, SIGKILL);
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Child::askToStop() const { kill(id_, SIGTERM); }

}  // namespace bridge
