import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

// Who is on the other side. Only a name that the owner gave stands on colour, which no peer's text can imitate.
Rectangle {
    id: tag

    property var party: null
    readonly property string namedBy: party?.namedBy ?? ""
    readonly property int inset: namedBy === "owner" || namedBy === "operator" ? Theme.small : 0
    /** The most that it may take. */
    property real room: parent.width

    visible: !!party
    implicitWidth: Math.min(Math.ceil(measure.advanceWidth) + 2 + 2 * inset, room)
    implicitHeight: words.implicitHeight + 4
    radius: 10
    color: namedBy === "owner" ? Theme.primaryWash : "transparent"
    border { width: namedBy === "operator" ? 1 : 0; color: Theme.faint }

    TextMetrics { id: measure; font: words.font; text: words.text }
    Words {
        id: words
        x: tag.inset
        y: 2
        width: tag.width - 2 * tag.inset
        size: tag.namedBy === "owner" ? Theme.bodyText : Theme.smallText + 1
        quiet: tag.namedBy !== "owner"
        font.italic: tag.namedBy === "itself"
        text: Format.party(tag.party)
    }
}
