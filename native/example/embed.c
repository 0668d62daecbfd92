/* Runs one skill in an agent that lives inside this program, with no Qt and no Logos Core.
 *
 *   cc embed.c -I BUNDLE -L BUNDLE -lagent -Wl,-rpath,BUNDLE -o embed
 *   AGENT_NETWORK=local ./embed ./home invokeSkillJson '["meta.status", "{}"]'
 */
#include <stdio.h>
#include <string.h>

#include "agent.h"

static void print_event(void *stream, const char *name, const char *args_json) {
  fprintf(stream, "event %s %s\n", name, args_json);
}

int main(int count, char **arguments) {
  if (count != 4) {
    fprintf(stderr, "Usage: %s HOME METHOD JSON_ARRAY\n", arguments[0]);
    return 2;
  }
  const agent_options_t options = {.state_dir = arguments[1], .user = stderr, .on_event = print_event};
  agent_t *agent = agent_open(&options);
  if (!agent) {
    fprintf(stderr, "The agent could not be opened.\n");
    return 1;
  }

  char *reply = agent_call(agent, arguments[2], arguments[3]);
  puts(reply);
  const int succeeded = strstr(reply, "{\"ok\":true") == reply;
  agent_free(reply);
  agent_close(agent);
  return succeeded ? 0 : 1;
}
