#pragma once

#include <QObject>
#include <QVariant>
#include <memory>

#include "plugin_interface.h"

class Runtime;

// The Logos Core module `agent`. It only carries calls: src/doors/module/methods.ts says what each method does.
//
// A caller can invoke every meta-method of this class, so internals live on other objects.
class AgentPlugin : public QObject, public PluginInterface {
  Q_OBJECT
  Q_PLUGIN_METADATA(IID PluginInterface_iid FILE "metadata.json")
  Q_INTERFACES(PluginInterface)

 public:
  AgentPlugin();
  ~AgentPlugin() override;

  QString name() const override { return "agent"; }
  QString version() const override { return AGENT_VERSION; }

 public slots:
  void initLogos(LogosAPI *api);
  int aboutToUnload();

  QVariant health() { return call(__func__); }
  QVariant agentVersionJson() { return call(__func__); }
  QVariant skillsJson() { return call(__func__); }
  QVariant startSessionJson(QString accountId = {}) { return call(__func__, accountId); }
  QVariant invokeSkillJson(QString name, QString argsJson = {}) { return call(__func__, name, argsJson); }
  QVariant ownerJson(QString method, QString argsJson = {}) { return call(__func__, method, argsJson); }
  QVariant collectOpenMetricsText();

  QVariant storage_upload(QString path, QString label) { return call(__func__, path, label); }
  QVariant storage_download(QString address, QString path = {}) { return call(__func__, address, path); }
  QVariant storage_list() { return call(__func__); }
  QVariant storage_share(QString address, QString recipient) { return call(__func__, address, recipient); }
  QVariant messaging_send(QString recipient, QString message) { return call(__func__, recipient, message); }
  QVariant messaging_join(QString group_id) { return call(__func__, group_id); }
  QVariant wallet_balance() { return call(__func__); }
  QVariant wallet_history() { return call(__func__); }
  QVariant program_query(QString program_id, QString params) { return call(__func__, program_id, params); }
  QVariant program_call(QString program_id, QString instruction, QString params) {
    return call(__func__, program_id, instruction, params);
  }
  QVariant program_deploy(QString binary_path) { return call(__func__, binary_path); }
  QVariant agent_card() { return call(__func__); }
  QVariant agent_discover(QString topic = {}) { return call(__func__, topic); }
  QVariant agent_task(QString agent_address, QString skill, QString params) {
    return call(__func__, agent_address, skill, params);
  }
  QVariant agent_subscribe(QString agent_address, QString task_id) { return call(__func__, agent_address, task_id); }
  QVariant agent_cancel(QString agent_address, QString task_id) { return call(__func__, agent_address, task_id); }
  QVariant meta_skills() { return call(__func__); }
  QVariant meta_status() { return call(__func__); }

  // `logoscore call` makes a number of what looks like one. The host checks arguments against a method's first
  // overload, which takes anything, and then invokes the overload of their actual types.
  QVariant wallet_send(QString recipient, QVariant amount) { return call(__func__, recipient, amount); }
  QVariant wallet_send(QString recipient, QString amount) { return call(__func__, recipient, amount); }
  QVariant wallet_send(QString recipient, int amount) { return call(__func__, recipient, amount); }
  QVariant wallet_send(QString recipient, qlonglong amount) { return call(__func__, recipient, amount); }
  QVariant wallet_send(QString recipient, qulonglong amount) { return call(__func__, recipient, amount); }
  QVariant wallet_send(QString recipient, double amount) { return call(__func__, recipient, amount); }

  QVariant meta_configure(QString key, QVariant value) { return call(__func__, key, value); }
  QVariant meta_configure(QString key, QString value) { return call(__func__, key, value); }
  QVariant meta_configure(QString key, bool value) { return call(__func__, key, value); }
  QVariant meta_configure(QString key, int value) { return call(__func__, key, value); }
  QVariant meta_configure(QString key, qlonglong value) { return call(__func__, key, value); }
  QVariant meta_configure(QString key, qulonglong value) { return call(__func__, key, value); }
  QVariant meta_configure(QString key, double value) { return call(__func__, key, value); }

  QVariant messaging_create_group(QVariant members) { return call(__func__, members); }
  QVariant messaging_create_group(QString members) { return call(__func__, members); }
  QVariant messaging_create_group(QStringList members) { return call(__func__, members); }
  QVariant messaging_create_group(QVariantList members) { return call(__func__, members); }

 signals:
  void eventResponse(const QString &name, const QVariantList &arguments);

 private:
  template <typename... Arguments>
  QVariant call(const char *method, const Arguments &...arguments) {
    return forward(method, QVariantList{QVariant(arguments)...});
  }
  QVariant forward(const char *method, const QVariantList &arguments);
  Runtime &runtime();

  std::unique_ptr<Runtime> runtime_;
};
