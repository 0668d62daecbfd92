// Drives the C ABI from several threads against a child that echoes, dies, garbles and ignores SIGTERM.
// Prints one line for each step; test/doors/module/native.test.ts supplies the child and judges them.
#include <atomic>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "agent.h"

namespace {

agent_t *opened = nullptr;

std::string call(const char *method, const std::string &arguments = "[]") {
  char *reply = agent_call(opened, method, arguments.c_str());
  std::string text(reply);
  agent_free(reply);
  return text;
}

int countEchoes() {
  std::atomic<int> echoed = 0;
  std::vector<std::thread> threads;
  for (char letter = 'a'; letter < 'e'; ++letter) {
    threads.emplace_back([&echoed, letter] {
      for (size_t size = 1; size <= 1 << 20; size *= 4) {
        const std::string text(size, letter);
        if (call("echo", text) == text) ++echoed;
      }
    });
  }
  for (auto &thread : threads) thread.join();
  return echoed;
}

}  // namespace

int main(int count, char **arguments) {
  if (count != 2) return std::cerr << "Usage: shim_stress RUNTIME_DIR\n", 2;
  agent_options_t options{};
  options.runtime_dir = options.state_dir = arguments[1];
  options.on_module_call = [](void *, uint64_t id, const char *module, const char *, const char *, uint32_t) {
    agent_module_reply(opened, id - (uint64_t{1} << 32), "meant for an earlier child");
    agent_module_reply(opened, id, module);
  };
  opened = agent_open(&options);

  std::cout << countEchoes() << '\n' << call("exit") << '\n' << call("garble") << '\n' << countEchoes() << '\n';
  std::cout << call("relay") << '\n' << call("echo", std::string(8 << 20, 'x')) << '\n';
  agent_call_async(opened, "hang", nullptr, [](void *, const char *reply) { std::cout << reply << '\n'; }, nullptr);
  call("echo");
  agent_stop(opened);
  std::cout << call("echo") << '\n';
  agent_close(opened);
}
