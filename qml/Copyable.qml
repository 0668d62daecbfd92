import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

TextEdit {
    Layout.fillWidth: true
    readOnly: true
    selectByMouse: true
    textFormat: TextEdit.PlainText
    wrapMode: TextEdit.Wrap
    color: Theme.text
    selectionColor: Theme.primary
    selectedTextColor: Theme.background
    font { family: Theme.family; pixelSize: Theme.bodyText }
}
