/* The agent as a C library: a method name and a JSON array in, JSON text out.
 *
 * The library runs the agent in a Node child process, which it watches and starts again if it ends.
 * All text is UTF-8. Every function but agent_stop and agent_close may be called from several threads at once.
 */
#ifndef LOGOS_AGENT_H
#define LOGOS_AGENT_H

#include <stdint.h>

#define AGENT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct agent agent_t;

/* Callbacks run on the library's own thread, and their strings last until they return.
 * They must not block, so they must not use agent_call, agent_stop or agent_close. Any of them may be NULL. */
typedef struct {
  /* The folder of the unpacked bundle. NULL means the folder that holds this library. */
  const char *runtime_dir;
  /* Where the agent keeps its home, unless AGENT_HOME names another. */
  const char *state_dir;
  void *user;
  /* An event holds ids and states only, so it is safe to broadcast. */
  void (*on_event)(void *user, const char *name, const char *args_json);
  /* The agent calls another Logos module. Answer with agent_module_reply, and start nothing after timeout_ms. */
  void (*on_module_call)(void *user, uint64_t id, const char *module, const char *method, const char *args_json,
                         uint32_t timeout_ms);
  /* The agent wants this module's events. It may ask more than once. */
  void (*on_module_watch)(void *user, const char *module);
} agent_options_t;

typedef void (*agent_reply_fn)(void *user, const char *reply_json);

/* Returns at once; a runtime that cannot start shows in the replies. NULL if state_dir or a system resource is missing. */
AGENT_API agent_t *agent_open(const agent_options_t *options);

/* Stops the agent, within three seconds. Calls under way get a failure, and so do later ones. */
AGENT_API void agent_stop(agent_t *agent);
/* Stops the agent if it still runs, and frees it. No other thread may use it any more. */
AGENT_API void agent_close(agent_t *agent);

/* Waits for the reply: {"ok":true,...} or {"ok":false,"error":...,"code":...}. Release it with agent_free. */
AGENT_API char *agent_call(agent_t *agent, const char *method, const char *args_json);
AGENT_API void agent_free(char *reply_json);

/* Calls on_reply exactly once, perhaps before it returns. Returns the id of the call. */
AGENT_API uint64_t agent_call_async(agent_t *agent, const char *method, const char *args_json, agent_reply_fn on_reply,
                                    void *user);

/* reply_json is {"ok":true,"result":...}, or a failure whose code is unavailable, timeout or unsupported. */
AGENT_API void agent_module_reply(agent_t *agent, uint64_t id, const char *reply_json);
AGENT_API void agent_module_event(agent_t *agent, const char *module, const char *name, const char *args_json);
/* The module is back, with none of its earlier state. */
AGENT_API void agent_module_reloaded(agent_t *agent, const char *module);

#ifdef __cplusplus
}
#endif

#endif
