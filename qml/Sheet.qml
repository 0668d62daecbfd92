import QtQuick
import QtQuick.Controls.Basic
import QtQuick.Layouts
import "Theme.js" as Theme

// A scrolling column of readable width.
Flickable {
    id: sheet

    property int widest: 860
    property bool centred: false
    readonly property bool narrow: width < 560
    property int margin: narrow && !centred ? Theme.medium : Theme.xlarge
    default property alias content: column.data
    readonly property Item focused: Window.activeFocusItem

    clip: true
    boundsBehavior: Flickable.StopAtBounds
    contentHeight: column.y + column.implicitHeight + Theme.xlarge
    ScrollBar.vertical: ScrollBar { policy: sheet.contentHeight > sheet.height + 1 ? ScrollBar.AlwaysOn : ScrollBar.AlwaysOff; palette.mid: Theme.border; palette.dark: Theme.faint }

    // Keeps the control that Tab reaches in view.
    onFocusedChanged: {
        let ancestor = focused
        while (ancestor && ancestor !== column) ancestor = ancestor.parent
        if (!ancestor || focused.height > height) return
        const top = focused.mapToItem(contentItem, 0, 0).y
        contentY = Math.min(top, Math.max(contentY, top + focused.height + Theme.large - height))
    }

    ColumnLayout {
        id: column
        x: (sheet.width - width) / 2
        y: Math.max(sheet.margin, sheet.centred ? (sheet.height - implicitHeight) * 0.4 : 0)
        width: Math.min(sheet.widest, sheet.width - 2 * sheet.margin)
        spacing: sheet.centred ? Theme.large : Theme.medium
    }
}
