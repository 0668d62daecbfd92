import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

// A warning across the top of the screen. Its children stand at its right.
Rectangle {
    property alias text: words.text
    default property alias content: row.data

    visible: text !== ""
    Layout.fillWidth: true
    implicitHeight: row.implicitHeight + 2 * Theme.medium
    color: Theme.warningWash

    RowLayout {
        id: row
        anchors { fill: parent; margins: Theme.medium }
        spacing: Theme.medium
        Words { id: words; color: Theme.warning }
    }
}
