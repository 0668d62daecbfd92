import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

// One row of a list. Children stand at its right.
RowLayout {
    id: entry

    property string title
    property string detail
    property string value
    property color tint: Theme.text

    Layout.fillWidth: true
    spacing: Theme.medium

    ColumnLayout {
        spacing: 2
        Words { text: entry.title; maximumLineCount: 3; elide: Text.ElideRight }
        Words { visible: text !== ""; text: entry.detail; quiet: true; size: Theme.smallText; maximumLineCount: 3; elide: Text.ElideRight }
    }
    Words { visible: text !== ""; Layout.fillWidth: false; Layout.maximumWidth: 160; text: entry.value; color: entry.tint; strong: true }
}
