import QtQuick
import QtQuick.Controls.Basic
import QtQuick.Layouts
import "Theme.js" as Theme

AbstractButton {
    id: check

    Layout.fillWidth: true
    padding: 2
    focusPolicy: Qt.StrongFocus
    Accessible.role: Accessible.CheckBox

    contentItem: RowLayout {
        spacing: Theme.small
        Rectangle {
            implicitWidth: 20
            implicitHeight: 20
            radius: Theme.tiny
            color: check.checked ? Theme.primary : Theme.sunken
            border { width: check.visualFocus ? 2 : 1; color: check.visualFocus ? Theme.text : check.checked ? Theme.primary : Theme.faint }
            Words { anchors.centerIn: parent; visible: check.checked; text: "✓"; strong: true; color: Theme.background }
        }
        Words { text: check.text }
    }
}
