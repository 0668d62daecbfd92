#include "agent_plugin.h"

#include <QJsonDocument>

#include "runtime.h"

namespace {

// A real unload ends the process within five seconds.
constexpr int stillLoadedAfterMs = 6000;

}  // namespace

AgentPlugin::AgentPlugin() = default;
AgentPlugin::~AgentPlugin() = default;

void AgentPlugin::initLogos(LogosAPI *api) {
  if (logosAPI || !api) return;
  logosAPI = api;
  runtime();
}

// The destructor never runs in a host. Any caller can invoke this too, so the agent comes back if we are still here.
int AgentPlugin::aboutToUnload() {
  runtime_.reset();
  QTimer::singleShot(stillLoadedAfterMs, this, [this] { runtime(); });
  return 0;
}

// A scraper expects bare text.
QVariant AgentPlugin::collectOpenMetricsText() {
  return QJsonDocument::fromJson(call(__func__).toString().toUtf8())["result"].toString("# EOF\n");
}

QVariant AgentPlugin::forward(const char *method, const QVariantList &arguments) {
  return runtime().call(method, arguments);
}

Runtime &AgentPlugin::runtime() {
  if (!runtime_) {
    runtime_ = std::make_unique<Runtime>(name(), *reinterpret_cast<QObject *>(logosAPI));
    connect(runtime_.get(), &Runtime::broadcast, this, &AgentPlugin::eventResponse);
  }
  return *runtime_;
}

#include "moc_agent_plugin.cpp"
