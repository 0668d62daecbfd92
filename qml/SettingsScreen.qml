import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

ViewScreen {
    id: screen

    property bool handingOver: false

    signal forget()

    parts: ({ spending: "Spending", reaching_you: "You", all_settings: "All settings" })

    Card {
        // An agent that is gone for good can still be taken off the list.
        visible: screen.part === "reaching_you" || screen.link.problem !== ""
        title: "Ownership"
        RowLayout {
            spacing: Theme.small
            Field { id: heir; label: "New owner’s address"; hint: "logos1…"; onTextChanged: screen.handingOver = false }
            Push { Layout.alignment: Qt.AlignBottom; text: "Hand over"; enabled: heir.text.trim() !== ""; onClicked: screen.handingOver = true }
        }
        Entry {
            visible: screen.handingOver
            title: "This gives away the agent with its money and files. You cannot take it back."
            Push { primary: true; text: "Give it away"; onClicked: screen.link.ask("meta.configure", { key: "owner", value: heir.text }, () => screen.forget()) }
        }
        Entry {
            title: "Remove from this device"
            detail: "You stay its owner, and can add it again by address."
            Push { small: true; text: "Remove"; onClicked: screen.forget() }
        }
    }
}
