#include "waiting_callers.h"

#include <poll.h>

#include <QCoreApplication>
#include <QIODevice>
#include <algorithm>

namespace {

bool hasWork(const QSocketNotifier *notifier) {
  if (!notifier) return false;
  // Qt may hold a request that came in with ours, or an earlier reply that only the event loop can send.
  for (auto *owner = notifier->parent(); owner; owner = owner->parent()) {
    const auto *socket = qobject_cast<const QIODevice *>(owner);
    if (socket && (socket->bytesAvailable() > 0 || socket->bytesToWrite() > 0)) return true;
  }
  pollfd watched{static_cast<int>(notifier->socket()), POLLIN, 0};
  return poll(&watched, 1, 0) > 0 && (watched.revents & POLLIN) != 0;
}

}  // namespace

WaitingCallers::WaitingCallers() { QCoreApplication::instance()->installEventFilter(this); }

bool WaitingCallers::any() const { return std::any_of(notifiers_.begin(), notifiers_.end(), hasWork); }

bool WaitingCallers::eventFilter(QObject *watched, QEvent *event) {
  auto *notifier = event->type() == QEvent::SockAct ? qobject_cast<QSocketNotifier *>(watched) : nullptr;
  if (notifier && notifier->type() == QSocketNotifier::Read && !notifiers_.contains(notifier)) {
    notifiers_.removeAll(nullptr);
    notifiers_.append(notifier);
  }
  return false;
}
