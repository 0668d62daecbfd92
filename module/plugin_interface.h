#pragma once

#include <QString>
#include <QtPlugin>

// The host's object for one module. We use it only as a QObject with string properties.
class LogosAPI;
Q_DECLARE_OPAQUE_POINTER(LogosAPI *)

// What a Logos Core host expects of a plugin. The id and the order of the members are the host's.
class PluginInterface {
 public:
  virtual ~PluginInterface() = default;
  virtual QString name() const = 0;
  virtual QString version() const = 0;

  // The host answers every call with null until this is set.
  LogosAPI *logosAPI = nullptr;
};

#define PluginInterface_iid "com.example.PluginInterface"
Q_DECLARE_INTERFACE(PluginInterface, PluginInterface_iid)
