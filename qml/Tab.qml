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
    implicitHeight: compact ? 32 : 36
    horizontalPadding: compact ? 2 : Theme.medium
    focusPolicy: Qt.TabFocus
    Keys.onReturnPressed: clicked()

    contentItem: RowLayout {
        spacing: tab.compact ? 1 : Theme.tiny
        Words {
            text: tab.text
            size: tab.compact ? Theme.smallText + 1 : Theme.bodyText
            quiet: !tab.current
            wrapMode: Text.NoWrap
            elide: Text.ElideRight
            horizontalAlignment: tab.compact ? Text.AlignHCenter : Text.AlignLeft
        }
        Rectangle {
            visible: tab.badge !== ""
            implicitWidth: Math.max(implicitHeight, number.implicitWidth + Theme.tiny)
            implicitHeight: tab.compact ? 15 : 18
            radius: 9
            color: Theme.primary
            Words { id: number; anchors.centerIn: parent; text: tab.badge; size: Theme.smallText - (tab.compact ? 2 : 0); strong: true; color: Theme.background }
        }
        Words { visible: tab.opens; Layout.fillWidth: false; quiet: true; text: "▾" }
    }
    background: Rectangle {
        radius: Theme.radius
        color: tab.current ? Theme.surface : tab.hovered ? Theme.raised : "transparent"
        border { width: tab.visualFocus ? 2 : 0; color: Theme.text }
    }
}
