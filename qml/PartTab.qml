import QtQuick
import QtQuick.Controls.Basic
import "Theme.js" as Theme

// Chooses one part of a screen.
AbstractButton {
    id: tab

    property bool current: false

    implicitHeight: 32
    horizontalPadding: Theme.tiny
    focusPolicy: Qt.TabFocus
    Accessible.role: Accessible.PageTab
    Keys.onReturnPressed: clicked()

    contentItem: Words { text: tab.text; quiet: !tab.current && !tab.hovered; wrapMode: Text.NoWrap; verticalAlignment: Text.AlignVCenter }
    background: Rectangle {
        color: "transparent"
        radius: Theme.tiny
        border { width: tab.visualFocus ? 2 : 0; color: Theme.text }
        Rectangle { visible: tab.current; anchors.bottom: parent.bottom; width: parent.width; height: 2; color: Theme.primary }
    }
}
