import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

// All text is plain, because much of it comes from peers.
Text {
    property bool quiet: false
    property bool strong: false
    property int size: Theme.bodyText

    Layout.fillWidth: true
    textFormat: Text.PlainText
    wrapMode: Text.Wrap
    color: quiet ? Theme.secondary : Theme.text
    font { family: Theme.family; pixelSize: size; weight: strong ? Font.DemiBold : Font.Normal }
}
