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
  currentCaller_ = callerOf(token);
  if (currentCaller_.isEmpty()) return QVariantMap{{protocol::statusKey, "unauthorized"}};
  // An access policy may leave methods out of a token's grant. This variable names one, as MODULE.METHOD.
  static const auto deniedMethod = qEnvironmentVariable("TEST_HOST_DENY");
  if (deniedMethod == name_ + "." + method) return QVariantMap{{protocol::statusKey, "not_authorised"}};
  // The baseline for timing: all of a call's cost in the host, and none in the plugin.
  if (method == "nativeNoOp") return QString("{}");
  return invoke(method.toUtf8(), arguments);
}

QString PublishedModule::callerOf(const QString &token) {
  if (name_ == "capability_module") return holderOf(token);
  QFile issued(issuedTokensPath(name_));
  if (tokensByCaller_.key(token).isEmpty() && issued.open(QIODevice::ReadOnly)) {
    while (!issued.atEnd()) {
      const QString line = issued.readLine().trimmed();
      tokensByCaller_.insert(line.section(' ', 0, 0), line.section(' ', 1));
    }
  }
  return tokensByCaller_.key(token);
}

QVariant PublishedModule::rejection(const QString &code, const QString &message) const {
  return QVariantMap{{"code", code}, {"message", message}, {"origin", name_}};
}

// The first method of that name and count decides the conversions; the one of the resulting types is invoked.
QVariant PublishedModule::invoke(const QByteArray &name, QVariantList arguments) {
  const auto methods = methodsOf(plugin_);
  const auto first = std::find_if(methods.begin(), methods.end(), [&](const QMetaMethod &method) {
    return method.parameterCount() == arguments.size() && method.name() == name;
  });
  const auto isNamed = [&](const QMetaMethod &method) { return method.name() == name; };
  if (std::none_of(methods.begin(), methods.end(), isNamed)) return rejection("unknown_method", "there is no such method");
  // Protocol 0.4 answers a wrong number of arguments with nothing at all.
  if (first == methods.end()) return {};

  QGenericArgument passed[10];
  for (int index = 0; index < arguments.size(); ++index) {
    auto &argument = arguments[index];
    if (!decode(argument, first->parameterMetaType(index))) {
      return rejection("dispatch_failed", "an argument has the wrong type");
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

#include "moc_published_module.cpp"
