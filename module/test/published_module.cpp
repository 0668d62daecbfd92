#include "published_module.h"

#include <QJsonObject>
#include <QMetaMethod>

#include "tokens.h"

namespace {

QList<QMetaMethod> methodsOf(const QObject &plugin) {
  QList<QMetaMethod> methods;
  const auto *type = plugin.metaObject();
  for (int index = type->methodOffset(); index < type->methodCount(); ++index) methods.append(type->method(index));
  return methods;
}

// Text, bytes and truth values are never made from anything else.
bool decode(QVariant &argument, QMetaType wanted) {
  if (wanted.id() == QMetaType::QVariant || argument.metaType() == wanted) return true;
  const QList<int> exact{QMetaType::QString, QMetaType::QByteArray, QMetaType::Bool};
  return !exact.contains(wanted.id()) && !exact.contains(argument.typeId()) && argument.convert(wanted);
}

}  // namespace

PublishedModule::PublishedModule(const QString &name, QObject &plugin) : name_(name), plugin_(plugin) {
  QFile::remove(issuedTokensPath(name));
  connect(&plugin, SIGNAL(eventResponse(QString, QVariantList)), this, SIGNAL(eventResponse(QString, QVariantList)),
          Qt::QueuedConnection);
}

QVariant PublishedModule::callRemoteMethod(const QString &token, const QString &method, const QVariantList &arguments) {
  if (method == "getPluginMethods") return describeMethods();
  if (name_ == "capability_module" && token == authTokenOf(arguments.value(0).toString())) tokens_.insert(token);
  if (!accepts(token)) return QVariantMap{{"__logos_rpc_status__", "unauthorized"}};
  // The baseline for timing: all of a call's cost in the host, and none in the plugin.
  if (method == "nativeNoOp") return QString("{}");
  return invoke(method.toUtf8(), arguments);
}

bool PublishedModule::accepts(const QString &token) {
  if (tokens_.contains(token)) return true;
  QFile issued(issuedTokensPath(name_));
  if (!issued.open(QIODevice::ReadOnly)) return false;
  while (!issued.atEnd()) tokens_.insert(issued.readLine().trimmed());
  return tokens_.contains(token);
}

// The first method of that name and count decides the conversions; the one of the resulting types is invoked.
QVariant PublishedModule::invoke(const QByteArray &name, QVariantList arguments) {
  const auto methods = methodsOf(plugin_);
  const auto first = std::find_if(methods.begin(), methods.end(), [&](const QMetaMethod &method) {
    return method.parameterCount() == arguments.size() && method.name() == name;
  });
  if (first == methods.end()) return {};

  QGenericArgument passed[10];
  for (int index = 0; index < arguments.size(); ++index) {
    auto &argument = arguments[index];
    if (!decode(argument, first->parameterMetaType(index))) {
      return QVariantMap{{"code", "dispatch_failed"}, {"message", "an argument has the wrong type"}, {"origin", name_}};
    }
    passed[index] = QGenericArgument(argument.typeName(), argument.constData());
  }
  QVariant result;
  QMetaObject::invokeMethod(&plugin_, name.constData(), Qt::DirectConnection, QGenericReturnArgument("QVariant", &result),
                            passed[0], passed[1], passed[2], passed[3], passed[4], passed[5], passed[6]);
  return result;
}

QJsonArray PublishedModule::describeMethods() const {
  QJsonArray described;
  for (const auto &method : methodsOf(plugin_)) {
    QJsonObject fields{{"name", QString(method.name())}};
    QJsonArray parameters;
    for (const auto &type : method.parameterTypes()) parameters.append(QJsonObject{{"type", QString(type)}});
    if (!parameters.isEmpty()) fields["parameters"] = parameters;
    described.append(fields);
  }
  return described;
}
