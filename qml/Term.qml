import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

// A name with its value, which is shown whole and can be copied.
Item {
    id: term

    property alias name: key.text
    property alias value: content.text
    property bool stacked: false
    readonly property bool beside: !stacked && name !== ""

    Layout.fillWidth: true
    implicitHeight: Math.max(key.height, content.y + content.height)

    Words { id: key; width: term.beside ? 130 : term.width; quiet: true; size: term.beside ? Theme.bodyText : Theme.smallText }
    Copyable { id: content; x: term.beside ? 140 : 0; y: term.stacked && term.name !== "" ? key.height + 2 : 0; width: term.width - x }
}
