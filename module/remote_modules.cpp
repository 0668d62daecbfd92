#include "remote_modules.h"

namespace {

constexpr char tokenIssuer[] = "capability_module";
constexpr int tokenTimeoutMs = 20'000;

}  // namespace

RemoteModule &RemoteModules::operator[](const QString &name) {
  if (auto *known = modules_.value(name)) return *known;

  const auto requestToken = [this, name](std::function<void(const QString &)> onToken) {
    if (name == tokenIssuer) return onToken(authToken_);
    // Older hosts take our name from the first argument. Newer ones know it by our own token, which the call carries.
    (*this)[tokenIssuer].call("requestModule", {ownName_, name}, tokenTimeoutMs,
                              [onToken](const auto &outcome) { onToken(outcome.result.toString()); });
  };
  auto *module = new RemoteModule(name, requestToken, this);
  connect(module, &RemoteModule::emitted, this,
          [this, name](const QString &event, const QVariantList &arguments) { emit emitted(name, event, arguments); });
  connect(module, &RemoteModule::reloaded, this, [this, name] { emit reloaded(name); });
  modules_.insert(name, module);
  return *module;
}

#include "moc_remote_modules.cpp"
