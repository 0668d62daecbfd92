#include "client.h"

#include <QCoreApplication>
#include <QElapsedTimer>
#include <iostream>
#include <thread>

#include "remote_modules.h"
#include "tokens.h"

namespace {

constexpr int hostTimeoutMs = 20'000;

// Callers that shared a name would end each other's tokens.
QString clientName() { return "client" + QString::number(QCoreApplication::applicationPid()); }

void print(const QByteArray &line) { std::cout << line.constData() << std::endl; }

}  // namespace

int runClient() {
  RemoteModules modules(clientName(), authTokenOf(clientName()));
  QObject::connect(&modules, &RemoteModules::emitted, [](QString module, QString name, QVariantList arguments) {
    print(protocol::argumentsJson({"event", module, name, arguments}));
  });
  const auto serve = [&](const QVariantList &request) {
    const auto id = request[0].toByteArray();
    modules[request[1].toString()].call(request[2].toString(), request[3].toList(), hostTimeoutMs, [id](auto outcome) {
      print("[\"reply\"," + id + "," + outcome.json() + "]");
    });
  };
  std::thread reader([&] {
    for (std::string line; std::getline(std::cin, line);) {
      QMetaObject::invokeMethod(&modules, [=] { serve(protocol::parseArguments(line.c_str())); });
    }
    QMetaObject::invokeMethod(&modules, QCoreApplication::quit);
  });
  const int code = QCoreApplication::exec();
  reader.join();
  return code;
}

int runTiming(const QString &module, const QString &method, int calls) {
  RemoteModules modules(clientName(), authTokenOf(clientName()));
  QList<qint64> nanoseconds[2];
  QElapsedTimer timer;
  std::function<void(int)> step = [&](int done) {
    if (done == 2 * calls) return QCoreApplication::exit(0);
    timer.start();
    modules[module].call(done % 2 ? method : "nativeNoOp", {}, hostTimeoutMs, [&, done](const auto &outcome) {
      nanoseconds[done % 2].append(timer.nsecsElapsed());
      if (outcome.code.isEmpty() && !outcome.result.toString().startsWith(R"({"ok":false)")) return step(done + 1);
      print(outcome.json());
      QCoreApplication::exit(1);
    });
  };
  step(0);
  if (QCoreApplication::exec() != 0) return 1;
  for (auto &times : nanoseconds) std::sort(times.begin(), times.end());
  const auto medianUs = [&](int index) { return nanoseconds[index][calls / 2] / 1000.0; };
  print(protocol::successJson(QVariantMap{{"no_op_us", medianUs(0)}, {"method_us", medianUs(1)}}));
  return 0;
}
