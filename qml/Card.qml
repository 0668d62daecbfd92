import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

Rectangle {
    property alias title: heading.text
    default property alias content: column.data

    Layout.fillWidth: true
    implicitHeight: column.implicitHeight + 2 * Theme.large
    radius: Theme.radius
    color: Theme.raised

    ColumnLayout {
        id: column
        anchors { left: parent.left; right: parent.right; top: parent.top; margins: Theme.large }
        spacing: Theme.medium

        Words { id: heading; visible: text !== ""; strong: true }
    }
}
