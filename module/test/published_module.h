#pragma once

#include <QJsonArray>
#include <QSet>
#include <QVariant>

// What other processes see of a plugin: tokens are checked, and methods are matched as a Logos Core host matches them.
class PublishedModule : public QObject {
  Q_OBJECT

 public:
  PublishedModule(const QString &name, QObject &plugin);

  Q_INVOKABLE QVariant callRemoteMethod(const QString &token, const QString &method, const QVariantList &arguments);

 signals:
  void eventResponse(const QString &name, const QVariantList &arguments);

 private:
  bool accepts(const QString &token);
  QVariant invoke(const QByteArray &method, QVariantList arguments);
  QJsonArray describeMethods() const;

  const QString name_;
  QObject &plugin_;
  QSet<QString> tokens_;
};
