import QtQuick
import QtQuick.Controls.Basic
import "Theme.js" as Theme

Button {
    id: button

    property bool primary: false
    property bool small: false

    implicitHeight: small ? 30 : 36
    horizontalPadding: flat || small ? Theme.medium : Theme.large
    Keys.onReturnPressed: clicked()

    contentItem: Words {
        text: button.text
        size: button.small ? Theme.smallText + 1 : Theme.bodyText
        strong: button.primary || (!button.flat && !button.small)
        color: !button.enabled ? Theme.faint : button.primary ? Theme.background : button.flat ? Theme.secondary : Theme.text
        wrapMode: Text.NoWrap
        horizontalAlignment: Text.AlignHCenter
        verticalAlignment: Text.AlignVCenter
    }
    background: Rectangle {
        radius: Theme.radius
        color: !button.enabled ? (button.flat ? "transparent" : Theme.surface)
             : button.primary ? (button.hovered ? Theme.primaryHover : Theme.primary)
             : button.hovered ? Theme.border : button.flat ? "transparent" : Theme.surface
        border { width: button.visualFocus ? 2 : 0; color: Theme.text }
    }
}
