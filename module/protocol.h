// How Logos modules find and answer each other, and the JSON spelling of what they exchange.
#pragma once

#include <QJsonValue>
#include <QVariant>

namespace protocol {

// A method that answers later returns a map with this one key, and then emits the event with the same id.
constexpr char pendingKey[] = "__logos_pending_call__";
constexpr char completionEvent[] = "__logos_call_complete__";
// A call that the host kept from its module is answered with a map of this one key, and the reason as its value.
constexpr char statusKey[] = "__logos_rpc_status__";

QString socketName(const QString &module);
bool isListening(const QString &module);

// Bytes become {"_bytes": base64url}, a LogosResult {success, value, error}, and an integer beyond 2^53 text.
QJsonValue toJson(const QVariant &value);
QVariant toVariant(const QJsonValue &value);

QByteArray argumentsJson(const QVariantList &arguments);
QVariantList parseArguments(const QByteArray &json);

QByteArray successJson(const QVariant &result);
QByteArray failureJson(const QString &code, const QString &message);

}  // namespace protocol
