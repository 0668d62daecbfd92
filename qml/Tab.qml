import QtQuick
import QtQuick.Controls.Basic
import QtQuick.Layouts
import "Theme.js" as Theme

AbstractButton {
    id: tab

    property bool current: false
    property string badge: ""
    property bool compact: false
    property bool opens: false

    Layout.fillWidth: true
    Layout.preferredWidth: 100
    implicitHeight: 36
    horizontalPadding: compact ? Theme.small : Theme.medium
    focusPolicy: Qt.TabFocus
    Keys.onReturnPressed: clicked()

    contentItem: RowLayout {
        spacing: Theme.tiny
        Words {
            text: tab.text
            quiet: !tab.current
            wrapMode: Text.NoWrap
            elide: Text.ElideRight
            horizontalAlignment: tab.compact ? Text.AlignHCenter : Text.AlignLeft
        }
        Rectangle {
            visible: tab.badge !== ""
            implicitWidth: Math.max(18, number.implicitWidth + Theme.small)
            implicitHeight: 18
            radius: 9
            color: Theme.primary
            Words { id: number; anchors.centerIn: parent; text: tab.badge; size: Theme.smallText; strong: true; color: Theme.background }
        }
        Words { visible: tab.opens; Layout.fillWidth: false; quiet: true; text: "▾" }
    }
    background: Rectangle {
        radius: Theme.radius
        color: tab.current ? Theme.surface : tab.hovered ? Theme.raised : "transparent"
        border { width: tab.visualFocus ? 2 : 0; color: Theme.text }
    }
}
