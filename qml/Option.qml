import QtQuick
import QtQuick.Controls.Basic
import QtQuick.Layouts
import "Theme.js" as Theme

// One of several answers, with a line that explains it.
AbstractButton {
    id: option

    property string detail: ""

    Layout.fillWidth: true
    padding: Theme.medium
    focusPolicy: Qt.StrongFocus
    Accessible.role: Accessible.RadioButton
    Accessible.description: detail
    Keys.onReturnPressed: clicked()

    contentItem: RowLayout {
        spacing: Theme.medium
        Rectangle {
            implicitWidth: 16
            implicitHeight: 16
            radius: 8
            color: "transparent"
            border { width: option.checked ? 5 : 1; color: option.checked ? Theme.primary : Theme.secondary }
        }
        ColumnLayout {
            spacing: 2
            Words { strong: true; text: option.text }
            Words { quiet: true; size: Theme.smallText; text: option.detail }
        }
    }
    background: Rectangle {
        radius: Theme.radius
        color: option.hovered ? Theme.raised : Theme.sunken
        border { width: option.visualFocus ? 2 : 1; color: option.visualFocus ? Theme.text : option.checked ? Theme.primary : Theme.border }
    }
}
