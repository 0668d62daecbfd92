// A small stand-in for Logos Core: one process for each module, over Qt Remote Objects, with tokens.
#include <unistd.h>

#include <QCoreApplication>
#include <QLocalServer>
#include <QPluginLoader>
#include <QRemoteObjectHost>
#include <QSocketNotifier>
#include <QUuid>
#include <iostream>

#include "client.h"
#include "logos_result.h"
#include "plugin_interface.h"
#include "published_module.h"
#include "tokens.h"

class TokenIssuer : public QObject {
  Q_OBJECT

 public:
  // Protocol 0.9 knows the caller by its token, and 0.4 believes the first argument. A request must satisfy both.
  Q_INVOKABLE QVariant requestModule(const QString &claimedCaller, const QString &target) {
    if (claimedCaller != PublishedModule::currentCaller()) return QString("");
    QFile issued(issuedTokensPath(target));
    if (!protocol::isListening(target) || !issued.open(QIODevice::Append)) return QString("");
    const auto token = QUuid::createUuid().toString();
    issued.write((claimedCaller + ' ' + token + '\n').toUtf8());
    return token;
  }

 signals:
  void eventResponse(const QString &name, const QVariantList &arguments);
};

namespace {

// Serves until standard input closes.
void publish(const QString &name, QObject &plugin) {
  PublishedModule published(name, plugin);
  QLocalServer::removeServer(protocol::socketName(name));
  QRemoteObjectHost host(QUrl("local:" + protocol::socketName(name)));
  host.enableRemoting(&published, name);
  QSocketNotifier input(STDIN_FILENO, QSocketNotifier::Read);
  QObject::connect(&input, &QSocketNotifier::activated, QCoreApplication::quit);
  std::cout << "ready" << std::endl;
  QCoreApplication::exec();
}

int hostPlugin(const QString &path, const QString &stateDir) {
  QPluginLoader loader(path);
  auto *plugin = qobject_cast<PluginInterface *>(loader.instance());
  if (!plugin) return std::cerr << loader.errorString().toStdString() << '\n', 1;
  QObject api;
  api.setProperty("instancePersistencePath", stateDir);
  api.setProperty("authToken", authTokenOf(plugin->name()));
  QMetaObject::invokeMethod(loader.instance(), "initLogos", Q_ARG(LogosAPI *, reinterpret_cast<LogosAPI *>(&api)));
  publish(plugin->name(), *loader.instance());
  QMetaObject::invokeMethod(loader.instance(), "aboutToUnload");
  // Like the real host, run no destructor of the plugin.
  _exit(0);
}

}  // namespace

int main(int count, char **given) {
  QCoreApplication application(count, given);
  qRegisterMetaType<LogosResult>("LogosResult");
  const auto words = application.arguments().mid(1);
  const auto is = [&](const char *mode, int size) { return words.size() == size && words[0] == mode; };

  if (is("module", 3)) return hostPlugin(words[1], words[2]);
  if (is("client", 1)) return runClient();
  if (is("time", 4) && words[3].toInt() > 0) return runTiming(words[1], words[2], words[3].toInt());
  if (!is("tokens", 1)) {
    return std::cerr << "Usage: test_host tokens | module PLUGIN STATE_DIR | client | time MODULE METHOD CALLS\n", 2;
  }
  TokenIssuer issuer;
  publish("capability_module", issuer);
}

#include "host.moc"
