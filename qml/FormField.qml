import QtQuick
import QtQuick.Controls.Basic
import QtQuick.Dialogs
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

// Draws a `Field` of screens/shapes.ts, and holds what is typed in it.
ColumnLayout {
    id: row

    required property var field
    property string value: field.value
    property bool marksOptional: false
    readonly property bool isList: ["list", "numbers", "files"].includes(field.kind)
    readonly property bool isTall: isList || ["long", "json"].includes(field.kind)
    readonly property bool isLine: !isTall && !["flag", "choice"].includes(field.kind)

    signal accepted()

    function take() {
        if (isLine) line.take()
        else if (isTall) area.forceActiveFocus()
    }

    function pick(option) {
        if (field.kind === "choice") value = value === option && !field.required ? "" : option
        else value = isList ? (value.trim() + "\n" + option).trim() : option
    }

    Layout.fillWidth: true
    spacing: Theme.tiny

    Words {
        visible: row.field.kind !== "flag"
        quiet: true
        size: Theme.smallText
        text: row.field.label + (row.marksOptional && !row.field.required ? " (optional)" : "")
    }
    Check { visible: row.field.kind === "flag"; text: row.field.label; checked: row.value === "true"; onClicked: row.value = String(!checked) }
    Field {
        id: line
        visible: row.isLine
        name: row.field.label
        hint: row.field.hint ?? ""
        secret: row.field.kind === "secret"
        text: row.isLine ? row.value : ""
        onTextChanged: if (row.isLine) row.value = text
        onAccepted: row.accepted()
    }
    TextArea {
        id: area
        visible: row.isTall
        Layout.fillWidth: true
        Layout.minimumHeight: 76
        padding: Theme.small
        leftPadding: Theme.medium
        text: row.isTall ? row.value : ""
        textFormat: TextEdit.PlainText
        wrapMode: TextEdit.Wrap
        placeholderText: row.field.hint ?? ""
        placeholderTextColor: Theme.faint
        color: Theme.text
        selectionColor: Theme.primary
        selectByMouse: true
        font { family: Theme.family; pixelSize: Theme.bodyText }
        Accessible.name: row.field.label
        onTextChanged: if (row.isTall) row.value = text
        Keys.onTabPressed: nextItemInFocusChain().forceActiveFocus(Qt.TabFocusReason)
        background: Rectangle { radius: Theme.radius; color: Theme.sunken; border.color: area.activeFocus ? Theme.primary : Theme.border }
    }
    Loader {
        active: row.field.kind === "files"
        visible: active
        sourceComponent: Push {
            small: true
            text: "Choose a file"
            onClicked: picker.open()
            FileDialog { id: picker; objectName: "request"; title: "Choose a file to send"; onAccepted: row.pick(Format.path(selectedFile)) }
        }
    }
    Flow {
        visible: options.count > 0
        Layout.fillWidth: true
        spacing: Theme.tiny
        Repeater {
            id: options
            model: row.field.options
            Chip { text: modelData.label; current: row.value === modelData.value; onClicked: row.pick(modelData.value) }
        }
    }
    Words { visible: text !== ""; quiet: true; size: Theme.smallText; text: Format.prose(row.field.help ?? "") }
}
