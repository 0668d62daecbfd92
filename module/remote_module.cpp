#include "remote_module.h"

#include <QRemoteObjectPendingCallWatcher>

#include "protocol.h"

namespace {

// The host reports a load as done before the module listens.
constexpr int startingGraceMs = 1500;
// A token is also refused while its target is busy or has only just loaded.
constexpr int tokenRetryMs = 300;
constexpr int maxRefusals = 10;

// A module that did not run a call says so in an ordinary reply, which must never pass for a result.
bool isRejection(const QVariantMap &reply) {
  const auto code = reply["code"].toString();
  return reply.contains("origin") && (code == "dispatch_failed" || code == "invalid_args" || code == "unknown_method");
}

}  // namespace

QByteArray RemoteModule::Outcome::json() const {
  return code.isEmpty() ? protocol::successJson(result) : protocol::failureJson(code, message);
}

RemoteModule::RemoteModule(const QString &name, RequestToken requestToken, QObject *parent)
    : QObject(parent), name_(name), requestToken_(std::move(requestToken)) {
  node_.connectToNode(QUrl("local:" + protocol::socketName(name)));
  replica_.reset(node_.acquireDynamic(name));
  connect(replica_.get(), &QRemoteObjectReplica::stateChanged, this, &RemoteModule::changeState, Qt::QueuedConnection);

  absenceCheck_.setSingleShot(true);
  absenceCheck_.setInterval(startingGraceMs);
  absenceCheck_.callOnTimeout(this, [this] {
    if (replica_->isReplicaValid() || protocol::isListening(name_)) return advance();
    missed_ = true;
    failAll("The module " + name_ + " is not loaded.");
  });
}

void RemoteModule::call(const QString &method, const QVariantList &arguments, int timeoutMs, OnOutcome onOutcome) {
  const auto id = ++lastId_;
  auto *timer = new QTimer(this);
  timer->callOnTimeout(this, [this, id, method, timeoutMs] {
    finish(id, {{}, "timeout", QString("%1.%2 did not answer in %3 s.").arg(name_, method).arg(timeoutMs / 1000.0)});
  });
  timer->start(timeoutMs);
  calls_.emplace(id, Call{method, arguments, std::move(onOutcome), timer});
  advance();
}

void RemoteModule::changeState(QRemoteObjectReplica::State state) {
  if (state == QRemoteObjectReplica::Suspect) {
    missed_ = true;
    token_.clear();
    failAll("The module " + name_ + " went away during the call.");
  } else if (state == QRemoteObjectReplica::Valid) {
    // A dynamic replica has its signals only now.
    connect(replica_.get(), SIGNAL(eventResponse(QString, QVariantList)), this, SLOT(takeEvent(QString, QVariantList)),
            Qt::UniqueConnection);
    if (std::exchange(missed_, false)) emit reloaded();
    advance();
  }
}

// Takes the next step for the calls that have not been sent: connect, get a token, send in order.
void RemoteModule::advance() {
  if (calls_.empty()) return;
  if (!replica_->isReplicaValid()) {
    if (!absenceCheck_.isActive()) absenceCheck_.start();
  } else if (token_.isEmpty()) {
    if (!std::exchange(requestingToken_, true)) requestToken_([this](const QString &token) { takeToken(token); });
  } else {
    for (auto &[id, call] : calls_) {
      if (!call.sent) send(id, call);
    }
  }
}

void RemoteModule::takeToken(const QString &token) {
  token_ = token;
  refusals_ = token.isEmpty() ? refusals_ + 1 : 0;
  if (refusals_ == maxRefusals) {
    refusals_ = 0;
    failAll("The host gives no access to the module " + name_ +
            ". Under an access policy, use a bundle built with --declare-dependencies.");
  }
  QTimer::singleShot(token.isEmpty() ? tokenRetryMs : 0, this, [this] {
    requestingToken_ = false;
    advance();
  });
}

void RemoteModule::send(quint64 id, Call &call) {
  call.sent = true;
  QRemoteObjectPendingCall pending;
  QMetaObject::invokeMethod(replica_.get(), "callRemoteMethod", Qt::DirectConnection,
                            Q_RETURN_ARG(QRemoteObjectPendingCall, pending), Q_ARG(QString, token_),
                            Q_ARG(QString, call.method), Q_ARG(QVariantList, call.arguments));
  auto *watcher = new QRemoteObjectPendingCallWatcher(pending, call.scope);
  connect(watcher, &QRemoteObjectPendingCallWatcher::finished, this,
          [this, id, token = token_, watcher] { takeReply(id, token, watcher->returnValue()); });
}

void RemoteModule::takeReply(quint64 id, const QString &token, const QVariant &reply) {
  const auto found = calls_.find(id);
  if (found == calls_.end()) return;
  auto &call = found->second;
  const auto fields = reply.toMap();
  const auto status = fields[protocol::statusKey].toString();

  if (status == "unauthorized") {
    // The method did not run, so sending it again repeats nothing.
    if (token == token_) token_.clear();
    if (std::exchange(call.retried, true)) return finish(id, {{}, "unavailable", name_ + " does not accept our token."});
    call.sent = false;
    advance();
  } else if (!status.isEmpty()) {
    // Such as "not_authorised": the token is good but does not cover this method, and a new one would not either.
    const auto method = name_ + "." + call.method;
    finish(id, {{}, "unsupported", "The host's access policy refuses calls of " + method + " (" + status + ")."});
  } else if (fields.contains(protocol::pendingKey)) {
    call.deferredId = fields[protocol::pendingKey].toString();
    const std::unique_ptr<QVariant> early(earlyCompletions_.take(call.deferredId));
    if (early) takeReply(id, token, *early);
  } else if (!reply.isValid()) {
    const auto count = QString::number(call.arguments.size());
    finish(id, {{}, "unsupported", name_ + " has no method " + call.method + " with " + count + " arguments."});
  } else if (isRejection(fields)) {
    finish(id, {{}, "unsupported", name_ + " refused " + call.method + ": " + fields["message"].toString()});
  } else {
    finish(id, {reply});
  }
}

void RemoteModule::takeEvent(const QString &name, const QVariantList &arguments) {
  emit emitted(name, arguments);
  if (name != protocol::completionEvent) return;
  const auto deferredId = arguments.value(0).toString();
  if (calls_.empty() || deferredId.isEmpty()) return;
  for (const auto &[id, call] : calls_) {
    if (call.deferredId == deferredId) return takeReply(id, token_, arguments.value(1));
  }
  earlyCompletions_.insert(deferredId, new QVariant(arguments.value(1)));
}

void RemoteModule::finish(quint64 id, const Outcome &outcome) {
  const auto finished = calls_.extract(id);
  if (!finished) return;
  finished.mapped().scope->deleteLater();
  finished.mapped().onOutcome(outcome);
}

void RemoteModule::failAll(const QString &message) {
  // An outcome may start a new call, which gets its own chance.
  const auto lastId = lastId_;
  while (!calls_.empty() && calls_.begin()->first <= lastId) finish(calls_.begin()->first, {{}, "unavailable", message});
}

#include "moc_remote_module.cpp"
