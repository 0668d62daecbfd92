#include "runtime.h"

#include <QDeadlineTimer>
#include <QUuid>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "protocol.h"

using namespace std::chrono_literals;

namespace {

// A deferred reply is broadcast and so cannot hold a private result. A call therefore keeps the thread, and answers
// directly, for this long in any case, and after that for as long as nobody else wants the thread.
constexpr auto ownTurn = 500ms;
constexpr auto lookAroundEvery = 25ms;
// The agent answers within 15 s unless it is stuck, and the host gives up at 20 s.
constexpr auto patience = 18s;

}  // namespace

struct Runtime::Answer {
  uint64_t id = 0;
  std::mutex mutex;
  std::condition_variable arrived;
  std::optional<QString> reply;
  std::function<void(const QString &)> deliverLater;

  std::optional<QString> waitFor(std::chrono::milliseconds duration) {
    std::unique_lock lock(mutex);
    arrived.wait_for(lock, duration, [this] { return reply.has_value(); });
    return reply;
  }

  static void take(void *user, const char *json) {
    const std::unique_ptr<std::shared_ptr<Answer>> owned(static_cast<std::shared_ptr<Answer> *>(user));
    auto &answer = **owned;
    {
      const std::lock_guard lock(answer.mutex);
      answer.reply = QString::fromUtf8(json);
      if (answer.deliverLater) answer.deliverLater(*answer.reply);
    }
    answer.arrived.notify_one();
  }
};

Runtime::Runtime(const QString &moduleName, const QObject &host)
    : modules_(new RemoteModules(moduleName, host.property("authToken").toString())) {
  modules_->moveToThread(&outboundThread_);
  connect(&outboundThread_, &QThread::finished, modules_, &QObject::deleteLater);
  connect(modules_, &RemoteModules::emitted, modules_,
          [this](const QString &module, const QString &name, const QVariantList &arguments) {
            agent_module_event(agent_, module.toUtf8(), name.toUtf8(), protocol::argumentsJson(arguments));
          });
  connect(modules_, &RemoteModules::reloaded, modules_,
          [this](const QString &module) { agent_module_reloaded(agent_, module.toUtf8()); });

  const auto stateDir = host.property("instancePersistencePath").toString().toUtf8();
  agent_options_t options{};
  options.state_dir = stateDir;
  options.user = this;
  options.on_event = [](void *user, const char *name, const char *json) {
    emit static_cast<Runtime *>(user)->broadcast(name, protocol::parseArguments(json));
  };
  options.on_module_call = [](void *user, uint64_t id, const char *module, const char *method, const char *json,
                              uint32_t timeoutMs) {
    static_cast<Runtime *>(user)->callModule(id, module, method, json, static_cast<int>(timeoutMs));
  };
  options.on_module_watch = [](void *user, const char *module) {
    auto *modules = static_cast<Runtime *>(user)->modules_;
    QMetaObject::invokeMethod(modules, [modules, name = QString(module)] { (*modules)[name]; });
  };
  agent_ = agent_open(&options);
  outboundThread_.start();
}

Runtime::~Runtime() {
  // The agent may call other modules while it stops, so it is freed only once their thread has ended.
  agent_stop(agent_);
  outboundThread_.quit();
  outboundThread_.wait();
  agent_close(agent_);
}

QVariant Runtime::call(const char *method, const QVariantList &arguments) {
  if (!agent_) return QString(protocol::failureJson("unavailable", "The host gave the module no folder for its state."));
  const QDeadlineTimer deadline(patience);
  const auto answer = begin(method, arguments);
  auto reply = answer->waitFor(ownTurn);
  for (; !reply && !deadline.hasExpired(); reply = answer->waitFor(lookAroundEvery)) {
    const bool isThreadWanted = readyReplies_ > 0 || waitingCallers_.any();
    if (isThreadWanted && mayDefer(*answer)) return defer(*answer);
  }
  if (reply) return *reply;
  return QString(protocol::failureJson("timeout", "The agent does not answer. The call may still take effect."));
}

std::shared_ptr<Runtime::Answer> Runtime::begin(const char *method, const QVariantList &arguments) {
  const auto answer = std::make_shared<Answer>();
  answer->id = agent_call_async(agent_, method, protocol::argumentsJson(arguments), Answer::take, new auto(answer));
  return answer;
}

// Only the agent can promise that the reply will hold nothing private. Without that promise, we go on waiting.
bool Runtime::mayDefer(const Answer &answer) {
  return begin("makeReplyPublic", {qulonglong{answer.id}})->waitFor(ownTurn) == R"({"ok":true})";
}

QVariant Runtime::defer(Answer &answer) {
  const std::lock_guard lock(answer.mutex);
  if (answer.reply) return *answer.reply;
  const auto id = QUuid::createUuid().toString(QUuid::WithoutBraces);
  answer.deliverLater = [this, id](const QString &reply) {
    ++readyReplies_;
    const auto deliver = [this, id, reply] {
      emit broadcast(protocol::completionEvent, {id, reply});
      // The host queues the event once more before it writes it.
      QMetaObject::invokeMethod(this, [this] { --readyReplies_; }, Qt::QueuedConnection);
    };
    QMetaObject::invokeMethod(this, deliver, Qt::QueuedConnection);
  };
  return QVariantMap{{protocol::pendingKey, id}};
}

void Runtime::callModule(uint64_t id, const QString &module, const QString &method, const QByteArray &json,
                         int timeoutMs) {
  QMetaObject::invokeMethod(modules_, [=] {
    (*modules_)[module].call(method, protocol::parseArguments(json), timeoutMs, [this, id](const auto &outcome) {
      agent_module_reply(agent_, id, outcome.json());
    });
  });
}

#include "moc_runtime.cpp"
