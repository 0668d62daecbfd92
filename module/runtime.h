#pragma once

#include <QThread>
#include <atomic>
#include <memory>

#include "agent.h"
#include "remote_modules.h"
#include "waiting_callers.h"

// The running agent, joined to the host. Calls come in on the main thread. Calls to other modules go out on a thread
// of their own, so the agent can make them while the main thread waits for it.
class Runtime : public QObject {
  Q_OBJECT

 public:
  // `host` is the host's object for this module.
  Runtime(const QString &moduleName, const QObject &host);
  ~Runtime() override;

  // The reply's JSON text, or the marker of a deferred reply.
  QVariant call(const char *method, const QVariantList &arguments);

 signals:
  // Anyone on the host can hear it.
  void broadcast(const QString &name, const QVariantList &arguments);

 private:
  struct Answer;

  std::shared_ptr<Answer> begin(const char *method, const QVariantList &arguments);
  bool mayDefer(const Answer &answer);
  QVariant defer(Answer &answer);
  void callModule(uint64_t id, const QString &module, const QString &method, const QByteArray &json, int timeoutMs);

  WaitingCallers waitingCallers_;
  // Deferred replies that only wait for the main thread.
  std::atomic<int> readyReplies_ = 0;
  QThread outboundThread_;
  RemoteModules *const modules_;
  agent_t *agent_ = nullptr;
};
