#pragma once

#include <QPointer>
#include <QSocketNotifier>

// Tells a method that is holding the main thread whether a caller is waiting for it. The plain way to find out, a
// nested event loop, crashes the host when a caller disconnects. So this learns which sockets the host reads by
// watching their notifiers, and later looks at those sockets without reading from them.
class WaitingCallers : public QObject {
 public:
  WaitingCallers();

  bool any() const;

 protected:
  bool eventFilter(QObject *watched, QEvent *event) override;

 private:
  QList<QPointer<QSocketNotifier>> notifiers_;
};
