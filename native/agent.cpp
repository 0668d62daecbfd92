#include "agent.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <future>

#include "supervisor.h"

using bridge::Frame;
using bridge::Kind;

namespace {

std::filesystem::path libraryFolder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void *>(&libraryFolder), &library);
  return std::filesystem::path(library.dli_fname).parent_path();
}

std::vector<std::string> commandFor(const agent_options_t &options) {
  const auto runtime = std::filesystem::absolute(options.runtime_dir ? options.runtime_dir : libraryFolder());
  return {runtime / "bin/node", runtime / "dist/js/module.js", std::filesystem::absolute(options.state_dir)};
}

std::string textOr(const char *text, const char *fallback = "") { return text ? text : fallback; }

}  // namespace

struct agent {
  explicit agent(const agent_options_t &given)
      : options(given), supervisor(commandFor(given), [this](const Frame &frame, uint32_t life) { take(frame, life); }) {}

  void take(const Frame &frame, uint32_t life) {
    const auto field = [&](size_t index) { return frame.fields[index].c_str(); };
    if (frame.kind == Kind::event && options.on_event) options.on_event(options.user, field(0), field(1));
    if (frame.kind == Kind::moduleWatch && options.on_module_watch) options.on_module_watch(options.user, field(0));
    if (frame.kind != Kind::moduleCall) return;

    const uint64_t id = uint64_t{life} << 32 | frame.id;
    if (options.on_module_call) {
      const auto timeoutMs = static_cast<uint32_t>(std::strtoul(field(3), nullptr, 10));
      options.on_module_call(options.user, id, field(0), field(1), field(2), timeoutMs);
    } else {
      reply(id, bridge::failureJson("unavailable", "This host has no Logos modules. Set AGENT_NETWORK=local."));
    }
  }

  void reply(uint64_t id, std::string json) {
    supervisor.send({Kind::moduleReply, static_cast<uint32_t>(id), {std::move(json)}}, static_cast<uint32_t>(id >> 32));
  }

  void notify(const Frame &frame) {
    try {
      supervisor.send(frame);
    } catch (const bridge::FrameError &) {
      // Too large to carry, and nobody waits for it.
    }
  }

  const agent_options_t options;
  bridge::Supervisor supervisor;
};

agent_t *agent_open(const agent_options_t *options) {
  if (!options || !options->state_dir || !*options->state_dir) return nullptr;
  try {
    auto opened = std::make_unique<agent>(*options);
    opened->supervisor.start();
    return opened.release();
  } catch (const std::exception &) {
    return nullptr;
  }
}

void agent_stop(agent_t *agent) {
  if (agent) agent->supervisor.stop();
}

void agent_close(agent_t *agent) {
  agent_stop(agent);
  delete agent;
}

char *agent_call(agent_t *agent, const char *method, const char *args_json) {
  const auto reply = std::make_shared<std::promise<char *>>();
  auto answered = reply->get_future();
  agent->supervisor.call(textOr(method), textOr(args_json, "[]"),
                         [reply](const std::string &json) { reply->set_value(strdup(json.c_str())); });
  return answered.get();
}

void agent_free(char *reply_json) { std::free(reply_json); }

uint64_t agent_call_async(agent_t *agent, const char *method, const char *args_json, agent_reply_fn on_reply,
                          void *user) {
  return agent->supervisor.call(textOr(method), textOr(args_json, "[]"), [on_reply, user](const std::string &json) {
    if (on_reply) on_reply(user, json.c_str());
  });
}

void agent_module_reply(agent_t *agent, uint64_t id, const char *reply_json) {
  try {
    agent->reply(id, textOr(reply_json));
  } catch (const bridge::FrameError &error) {
    agent->reply(id, bridge::failureJson("limit_exceeded", error.what()));
  }
}

void agent_module_event(agent_t *agent, const char *module, const char *name, const char *args_json) {
  agent->notify({Kind::moduleEvent, 0, {textOr(module), textOr(name), textOr(args_json, "[]")}});
}

void agent_module_reloaded(agent_t *agent, const char *module) {
  agent->notify({Kind::moduleReloaded, 0, {textOr(module)}});
}
