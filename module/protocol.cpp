#include "protocol.h"

#include <QDataStream>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QLocalSocket>

namespace protocol {
namespace {

constexpr char bytesKey[] = "_bytes";
constexpr auto base64url = QByteArray::Base64UrlEncoding | QByteArray::OmitTrailingEquals;
constexpr double largestExactInteger = 9007199254740991.0;

// The host registers this type; its stream form lets us read it without the SDK's header.
QJsonValue logosResultToJson(const QVariant &result) {
  QByteArray streamed;
  QDataStream out(&streamed, QIODevice::WriteOnly);
  result.metaType().save(out, result.constData());
  bool success = false;
  QVariant value, error;
  QDataStream(streamed) >> success >> value >> error;
  return QJsonObject{{"success", success}, {"value", toJson(value)}, {"error", toJson(error)}};
}

QByteArray compact(const QJsonDocument &document) { return document.toJson(QJsonDocument::Compact); }

}  // namespace

QString socketName(const QString &module) { return "logos_" + module + "_" + qEnvironmentVariable("LOGOS_INSTANCE_ID"); }

// The system accepts the connection even while the module is too busy to answer.
bool isListening(const QString &module) {
  QLocalSocket probe;
  probe.connectToServer(socketName(module));
  return probe.state() != QLocalSocket::UnconnectedState;
}

QJsonValue toJson(const QVariant &value) {
  switch (value.typeId()) {
    case QMetaType::QByteArray:
      return QJsonObject{{bytesKey, QString::fromLatin1(value.toByteArray().toBase64(base64url))}};
    case QMetaType::Long:
    case QMetaType::ULong:
    case QMetaType::LongLong:
    case QMetaType::ULongLong:
      if (qAbs(value.toDouble()) > largestExactInteger) return value.toString();
      return value.toLongLong();
    case QMetaType::QVariantList:
    case QMetaType::QJsonArray: {
      QJsonArray array;
      for (const auto &item : value.value<QVariantList>()) array.append(toJson(item));
      return array;
    }
    case QMetaType::QVariantMap:
    case QMetaType::QJsonObject: {
      QJsonObject object;
      const auto map = value.value<QVariantMap>();
      for (const auto &[key, item] : map.asKeyValueRange()) object.insert(key, toJson(item));
      return object;
    }
    default:
      return qstrcmp(value.typeName(), "LogosResult") == 0 ? logosResultToJson(value) : QJsonValue::fromVariant(value);
  }
}

QVariant toVariant(const QJsonValue &value) {
  if (value.isArray()) {
    QVariantList list;
    for (const auto item : value.toArray()) list.append(toVariant(item));
    return list;
  }
  if (!value.isObject()) return value.toVariant();
  const auto object = value.toObject();
  if (object.size() == 1 && object[bytesKey].isString()) {
    return QByteArray::fromBase64(object[bytesKey].toString().toLatin1(), base64url);
  }
  QVariantMap map;
  for (const auto &key : object.keys()) map.insert(key, toVariant(object[key]));
  return map;
}

QByteArray argumentsJson(const QVariantList &arguments) { return compact(QJsonDocument(toJson(arguments).toArray())); }

QVariantList parseArguments(const QByteArray &json) { return toVariant(QJsonDocument::fromJson(json).array()).toList(); }

QByteArray successJson(const QVariant &result) {
  return compact(QJsonDocument(QJsonObject{{"ok", true}, {"result", toJson(result)}}));
}

QByteArray failureJson(const QString &code, const QString &message) {
  return compact(QJsonDocument(QJsonObject{{"ok", false}, {"error", message}, {"code", code}}));
}

}  // namespace protocol
