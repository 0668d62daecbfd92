#pragma once

#include <QDataStream>
#include <QVariant>

// The type that stock modules answer with. Its name and stream form are the host's.
struct LogosResult {
  bool success = false;
  QVariant value;
  QVariant error;
};

inline QDataStream &operator<<(QDataStream &out, const LogosResult &result) {
  return out << result.success << result.value << result.error;
}

inline QDataStream &operator>>(QDataStream &in, LogosResult &result) {
  return in >> result.success >> result.value >> result.error;
}
