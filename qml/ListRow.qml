import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

// Draws a `Row` of screens/shapes.ts. Its first button is in view, and the others unfold below it.
ColumnLayout {
    id: item

    required property var row
    property bool narrow: false
    /** Keeps the rows of one list in line, when only some have more buttons. */
    property bool leavesRoom: false
    property bool unfolded: false
    readonly property var buttons: row.buttons ?? []
    readonly property string subject: row.title || row.party?.name || row.party?.address || ""
    readonly property bool hasValue: !!(row.value || row.state)
    /** In a narrow list, a value and buttons together would squeeze the text. */
    readonly property bool stacked: narrow && hasValue && buttons.length > 0 && !!(row.detail || row.party)

    signal pressed(var button)

    Layout.fillWidth: true
    spacing: Theme.small
    onSubjectChanged: unfolded = false

    Rectangle { Layout.fillWidth: true; Layout.bottomMargin: Theme.tiny; implicitHeight: 1; color: Theme.surface }
    GridLayout {
        columns: item.stacked ? 2 : 3
        columnSpacing: Theme.medium
        rowSpacing: Theme.small

        ColumnLayout {
            Layout.columnSpan: item.stacked ? 2 : 1
            Layout.preferredWidth: 100
            Layout.fillWidth: true
            spacing: 2

            Flow {
                id: heading
                Layout.fillWidth: true
                Layout.preferredWidth: 100
                TextMetrics { id: measure; font: title.font; text: title.text }
                Words {
                    id: title
                    visible: text !== ""
                    width: Math.min(Math.ceil(measure.advanceWidth) + 2 + rightPadding, heading.width)
                    rightPadding: Theme.small
                    topPadding: 2
                    bottomPadding: 2
                    text: Format.brief(item.row.title)
                    maximumLineCount: 3
                    elide: Text.ElideRight
                }
                PartyName { party: item.row.party ?? null }
            }
            Words {
                visible: text !== ""
                quiet: true
                size: Theme.smallText
                maximumLineCount: 4
                elide: Text.ElideRight
                text: [item.row.at && Format.time(item.row.at), Format.prose(Format.brief(item.row.detail))].filter(Boolean).join(" · ")
            }
            Words { visible: !!item.row.record; color: Theme.record; size: Theme.smallText; text: "Record: " + item.row.record }
        }
        ColumnLayout {
            id: figure
            readonly property int side: item.stacked ? Text.AlignLeft : Text.AlignRight

            visible: item.hasValue
            Layout.fillWidth: item.stacked
            Layout.maximumWidth: item.stacked ? 560 : item.narrow ? 130 : 220
            spacing: 2
            Words {
                visible: text !== ""
                strong: true
                horizontalAlignment: figure.side
                maximumLineCount: 3
                elide: Text.ElideRight
                color: item.row.state ? Theme.text : Theme.tint(item.row.tone)
                text: Format.brief(item.row.value)
            }
            Words { visible: text !== ""; horizontalAlignment: figure.side; size: Theme.smallText; color: Theme.tint(item.row.tone); text: item.row.state ?? "" }
        }
        RowLayout {
            visible: item.buttons.length > 0
            Layout.fillWidth: false
            spacing: Theme.tiny
            Push { small: true; text: item.buttons[0]?.label ?? ""; Accessible.name: text + ": " + item.subject; onClicked: item.pressed(item.buttons[0]) }
            Push {
                visible: item.buttons.length > 1 || item.leavesRoom
                enabled: item.buttons.length > 1
                opacity: enabled ? 1 : 0
                small: true
                flat: true
                implicitWidth: 30
                horizontalPadding: 0
                text: item.unfolded ? "▴" : "▾"
                Accessible.name: "More: " + item.subject
                onClicked: item.unfolded = !item.unfolded
            }
        }
    }
    Flow {
        visible: item.unfolded
        Layout.fillWidth: true
        Layout.preferredWidth: 100
        spacing: Theme.small
        Repeater {
            model: item.unfolded ? Math.max(0, item.buttons.length - 1) : 0
            Push { small: true; text: item.buttons[index + 1]?.label ?? ""; onClicked: item.pressed(item.buttons[index + 1]) }
        }
    }
}
