// The test host's tokens. A module's own token comes from the run's secret; the ones issued for it are lines in a file
// that goes when it loads again.
#pragma once

#include <QCryptographicHash>
#include <QDir>

#include "protocol.h"

inline QString authTokenOf(const QString &module) {
  const auto seed = qgetenv("TEST_HOST_SECRET") + module.toUtf8();
  return QCryptographicHash::hash(seed, QCryptographicHash::Sha256).toHex().left(36);
}

inline QString issuedTokensPath(const QString &module) { return QDir::temp().filePath(protocol::socketName(module) + ".tokens"); }
