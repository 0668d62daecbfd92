#pragma once

#include <QHash>

#include "remote_module.h"

// The other modules of this host, as one module sees them. Each is connected at its first use.
class RemoteModules : public QObject {
  Q_OBJECT

 public:
  RemoteModules(const QString &ownName, const QString &authToken) : ownName_(ownName), authToken_(authToken) {}

  RemoteModule &operator[](const QString &name);

 signals:
  void emitted(const QString &module, const QString &name, const QVariantList &arguments);
  void reloaded(const QString &module);

 private:
  const QString ownName_;
  const QString authToken_;
  QHash<QString, RemoteModule *> modules_;
};
