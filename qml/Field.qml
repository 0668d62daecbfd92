import QtQuick
import QtQuick.Controls.Basic
import QtQuick.Layouts
import "Theme.js" as Theme

ColumnLayout {
    id: field

    property string label: ""
    property string name: label
    property bool secret: false
    property alias text: input.text
    property alias hint: input.placeholderText

    signal accepted()

    function take() {
        input.forceActiveFocus()
        input.cursorPosition = input.length
    }

    Layout.fillWidth: true
    Layout.preferredWidth: 160
    spacing: Theme.tiny

    Words { visible: text !== ""; text: field.label; quiet: true; size: Theme.smallText }
    TextField {
        id: input
        Layout.fillWidth: true
        implicitHeight: 36
        leftPadding: Theme.medium
        color: Theme.text
        placeholderTextColor: Theme.faint
        selectionColor: Theme.primary
        selectByMouse: true
        echoMode: field.secret ? TextInput.Password : TextInput.Normal
        font { family: Theme.family; pixelSize: Theme.bodyText }
        Accessible.name: field.name
        onAccepted: field.accepted()
        // A long text, such as an address, shows its start.
        onTextChanged: if (!activeFocus) cursorPosition = 0
        background: Rectangle {
            radius: Theme.radius
            color: Theme.sunken
            border.color: input.activeFocus ? Theme.primary : Theme.border
        }
    }
}
