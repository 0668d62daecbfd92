#pragma once

#include <QStringList>

// Reads requests from standard input and writes replies and events to standard output, as lines of JSON arrays:
// [id, module, method, arguments] is answered by ["reply", id, envelope]; an event is ["event", module, name, arguments].
int runClient();

// Alternates one method with the native no-op, and prints the median microseconds of each.
int runTiming(const QString &module, const QString &method, int calls);
