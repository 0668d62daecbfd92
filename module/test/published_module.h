#pragma once

#include <QHash>
#include <QJsonArray>
#include <QVariant>

// What other processes see of a plugin: tokens are checked, and methods are matched as a Logos Core host matches them.
class PublishedModule : public QObject {
  Q_OBJECT

 public:
  PublishedModule(const QString &name, QObject &plugin);

  Q_INVOKABLE QVariant callRemoteMethod(const QString &token, const QString &method, const QVariantList &arguments);

  // The name of the module whose call is running, as its token proves it.
  static QString currentCaller() { return currentCaller_; }

 signals:
  void eventResponse(const QString &name, const QVariantList &arguments);

 private:
  QString callerOf(const QString &token);
  QVariant rejection(const QString &code, const QString &message) const;
  QVariant invoke(const QByteArray &method, QVariantList arguments);
  QJsonArray describeMethods() const;

  const QString name_;
  QObject &plugin_;
  // Each caller has one token, so a new one ends its last.
  QHash<QString, QString> tokensByCaller_;
  inline static QString currentCaller_;
};
