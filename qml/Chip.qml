import QtQuick
import QtQuick.Controls.Basic
import "Theme.js" as Theme

// One of a few short answers, side by side.
AbstractButton {
    id: chip

    property bool current: false

    implicitHeight: 28
    implicitWidth: Math.min(contentItem.implicitWidth + 2 * horizontalPadding, 260)
    horizontalPadding: Theme.medium
    focusPolicy: Qt.TabFocus
    Accessible.role: Accessible.RadioButton
    Accessible.checked: current
    Keys.onReturnPressed: clicked()

    contentItem: Words {
        text: chip.text
        size: Theme.smallText + 1
        quiet: !chip.current
        wrapMode: Text.NoWrap
        elide: Text.ElideRight
        verticalAlignment: Text.AlignVCenter
    }
    background: Rectangle {
        radius: height / 2
        color: chip.current ? Theme.border : chip.hovered ? Theme.surface : "transparent"
        border { width: chip.visualFocus ? 2 : 1; color: chip.visualFocus ? Theme.text : Theme.border }
    }
}
