import QtQuick

// Stands in for a list that is loading (null) or empty.
Words {
    property var list
    property string empty
    property bool offline: false

    visible: !list || list.length === 0
    quiet: true
    text: list ? empty : offline ? "Not available until the agent answers." : "Loading…"
}
