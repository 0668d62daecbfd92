import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

// Draws a `Section` of screens/shapes.ts. Its parts are found by their place, so that a refresh keeps the keyboard's focus.
Card {
    id: card

    required property var section
    property bool narrow: false
    readonly property var buttons: section.buttons ?? []

    signal pressed(var button)

    GridLayout {
        columns: card.narrow && card.buttons.length > 1 ? 1 : 2
        columnSpacing: Theme.medium
        rowSpacing: Theme.small

        ColumnLayout {
            spacing: 2
            Words { strong: true; text: card.section.title }
            Words { visible: text !== ""; quiet: true; size: Theme.smallText; text: card.section.note ?? "" }
        }
        RowLayout {
            visible: card.buttons.length > 0
            Layout.fillWidth: false
            spacing: Theme.small
            Repeater {
                model: card.buttons.length
                Push { small: true; primary: !!card.buttons[index]?.primary; text: card.buttons[index]?.label ?? ""; onClicked: card.pressed(card.buttons[index]) }
            }
        }
    }
    Words { visible: card.section.rows.length === 0; quiet: true; text: card.section.empty ?? "" }
    Repeater {
        model: card.section.rows.length
        ListRow {
            required property int index
            row: card.section.rows[index] ?? { title: "" }
            narrow: card.narrow
            leavesRoom: card.section.rows.some(other => other.buttons?.length > 1)
            onPressed: button => card.pressed(button)
        }
    }
    Push { visible: !!card.section.more; small: true; text: card.section.more?.label ?? ""; onClicked: card.pressed(card.section.more) }
}
