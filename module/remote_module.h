#pragma once

#include <QCache>
#include <QRemoteObjectDynamicReplica>
#include <QRemoteObjectNode>
#include <QTimer>
#include <functional>
#include <map>
#include <memory>

// Another module, reached over Qt Remote Objects. Nothing here blocks or runs a nested event loop.
class RemoteModule : public QObject {
  Q_OBJECT

 public:
  struct Outcome {
    QVariant result;
    // Empty on success.
    QString code = {};
    QString message = {};

    QByteArray json() const;
  };
  using OnOutcome = std::function<void(const Outcome &)>;
  // Asks for a token for this module. An empty one means refused.
  using RequestToken = std::function<void(std::function<void(const QString &)>)>;

  RemoteModule(const QString &name, RequestToken requestToken, QObject *parent);

  // `onOutcome` runs exactly once. A call that has failed is never sent afterwards.
  void call(const QString &method, const QVariantList &arguments, int timeoutMs, OnOutcome onOutcome);

 signals:
  void emitted(const QString &name, const QVariantList &arguments);
  void reloaded();

 private slots:
  void takeEvent(const QString &name, const QVariantList &arguments);

 private:
  struct Call {
    QString method;
    QVariantList arguments;
    OnOutcome onOutcome;
    // Owns the call's timer and watcher.
    QObject *scope;
    bool sent = false;
    bool retried = false;
    QString deferredId = {};
  };

  void changeState(QRemoteObjectReplica::State state);
  void advance();
  void takeToken(const QString &token);
  void send(quint64 id, Call &call);
  void takeReply(quint64 id, const QString &token, const QVariant &reply);
  void finish(quint64 id, const Outcome &outcome);
  void failAll(const QString &message);

  const QString name_;
  const RequestToken requestToken_;
  QRemoteObjectNode node_;
  std::unique_ptr<QRemoteObjectDynamicReplica> replica_;
  QTimer absenceCheck_;
  bool missed_ = false;
  QString token_;
  bool requestingToken_ = false;
  int refusals_ = 0;
  quint64 lastId_ = 0;
  std::map<quint64, Call> calls_;
  // A completion can overtake the reply that names its id. Other callers' completions arrive here too.
  QCache<QString, QVariant> earlyCompletions_{256};
};
