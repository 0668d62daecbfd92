// A test module under a stock module's name. It serves the embedded implementation, which runs behind libagent.
// A plain plugin's methods take at most five arguments, hence the versions: lez_core 0.4, storage 2.1 and delivery 0.3.
#include <QJsonDocument>

#include "agent.h"
#include "logos_result.h"
#include "plugin_interface.h"
#include "protocol.h"

#define FORWARD(name, parameters, ...) \
  Q_INVOKABLE QVariant name parameters { return call(#name, QVariantList{__VA_ARGS__}); }

class StockModule : public QObject, public PluginInterface {
  Q_OBJECT
  Q_PLUGIN_METADATA(IID PluginInterface_iid FILE "metadata.json")
  Q_INTERFACES(PluginInterface)

 public:
  QString name() const override { return STOCK_NAME; }
  QString version() const override { return "0.0.0"; }

  Q_INVOKABLE void initLogos(LogosAPI *api) {
    logosAPI = api;
    const auto stateDir = reinterpret_cast<QObject *>(api)->property("instancePersistencePath").toString().toUtf8();
    agent_options_t options{};
    options.state_dir = stateDir;
    options.user = this;
    options.on_event = [](void *user, const char *name, const char *json) {
      emit static_cast<StockModule *>(user)->eventResponse(name, protocol::parseArguments(json));
    };
    runtime_ = agent_open(&options);
  }

  Q_INVOKABLE int aboutToUnload() { return 0; }

#if defined(STOCK_lez_core)
  FORWARD(create_new, (QString a, QString b, QString c, QString d), a, b, c, d)
  FORWARD(open, (QString a, QString b, QString c), a, b, c)
  FORWARD(save, (), )
  FORWARD(restore_storage, (QString a, QString b, qlonglong c), a, b, c)
  FORWARD(get_sequencer_addr, (), )
  FORWARD(create_account_public, (), )
  FORWARD(create_account_private, (), )
  FORWARD(register_public_account, (QString a), a)
  FORWARD(list_accounts, (), )
  FORWARD(get_balance, (QString a, bool b), a, b)
  FORWARD(get_account_public, (QString a), a)
  FORWARD(get_account_private, (QString a), a)
  FORWARD(get_private_account_keys, (QString a), a)
  FORWARD(get_current_block_height, (), )
  FORWARD(get_last_synced_block, (), )
  FORWARD(sync_to_block, (qlonglong a), a)
  FORWARD(transfer_public, (QString a, QString b, QString c), a, b, c)
  FORWARD(transfer_shielded, (QString a, QString b, QString c), a, b, c)
  FORWARD(transfer_shielded_owned, (QString a, QString b, QString c), a, b, c)
  FORWARD(transfer_private, (QString a, QString b, QString c), a, b, c)
  FORWARD(transfer_private_owned, (QString a, QString b, QString c), a, b, c)
  FORWARD(transfer_deshielded, (QString a, QString b, QString c), a, b, c)
  FORWARD(send_generic_public_transaction, (QVariantList a, QVariantList b, QByteArray c, QString d), a, b, c, d)
  FORWARD(send_program_deployment_transaction, (QByteArray a), a)
#elif defined(STOCK_storage_module)
  FORWARD(init, (QString a), a)
  FORWARD(start, (), )
  FORWARD(stop, (), )
  FORWARD(uploadUrl, (QString a, qlonglong b), a, b)
  FORWARD(uploadCancel, (QString a), a)
  FORWARD(downloadToUrl, (QString a, QString b, bool c, qlonglong d), a, b, c, d)
  FORWARD(downloadCancel, (QString a), a)
  FORWARD(downloadManifest, (QString a), a)
  FORWARD(exists, (QString a), a)
  FORWARD(remove, (QString a), a)
  FORWARD(manifests, (), )
  FORWARD(space, (), )
#else
  FORWARD(createNode, (QString a), a)
  FORWARD(start, (), )
  FORWARD(subscribe, (QString a), a)
  FORWARD(unsubscribe, (QString a), a)
  FORWARD(send, (QString a, QByteArray b), a, b)
  FORWARD(channelSend, (QString a, QByteArray b), a, b)
  FORWARD(getConnectionStatus, (), )
  FORWARD(rlnState, (), )
#endif

 signals:
  void eventResponse(const QString &name, const QVariantList &arguments);

 private:
  // Holds the module's thread until the answer, as the stock modules do.
  QVariant call(const char *method, const QVariantList &arguments) {
    char *json = agent_call(runtime_, method, protocol::argumentsJson(arguments));
    const auto result = protocol::toVariant(QJsonDocument::fromJson(json)["result"]);
    agent_free(json);
    const auto fields = result.toMap();
    if (!fields.contains("success")) return result;
    return QVariant::fromValue(LogosResult{fields["success"].toBool(), fields["value"], fields["error"]});
  }

  agent_t *runtime_ = nullptr;
};

#include "stock_module.moc"
