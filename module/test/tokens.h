// The test host's tokens. A module's own token comes from the run's secret. The ones issued for it are lines of a caller
// and its token, in a file that goes when the module loads again.
#pragma once

#include <QCryptographicHash>
#include <QDir>

#include "protocol.h"

inline QString authTokenOf(const QString &module) {
  const auto seed = qgetenv("TEST_HOST_SECRET") + module.toUtf8();
  return module + ":" + QCryptographicHash::hash(seed, QCryptographicHash::Sha256).toHex();
}

// The module whose own token this is, or an empty text.
inline QString holderOf(const QString &authToken) {
  const auto module = authToken.section(':', 0, 0);
  return authToken == authTokenOf(module) ? module : QString();
}

inline QString issuedTokensPath(const QString &module) { return QDir::temp().filePath(protocol::socketName(module) + ".tokens"); }
