import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

// Moves a key that has no agent yet to another network.
Sheet {
    id: screen

    required property Bridge bridge
    property string problem: ""

    signal canceled()

    function submit() {
        // Success locks the app, which ends this screen.
        bridge.changeNetwork(choice.answer, error => { if (screen) problem = Format.prose(error) })
    }

    centred: true
    widest: 400
    Component.onCompleted: choice.take()

    Words { size: Theme.titleText; strong: true; text: "Change network" }
    Words { quiet: true; text: "Your key stays the same. The app locks, and joins that network when you unlock it." }
    NetworkChoice { id: choice; onAnswerChanged: screen.problem = "" }
    Words { visible: text !== ""; text: screen.problem; color: Theme.error }
    Push { Layout.fillWidth: true; primary: true; enabled: choice.network !== ""; text: "Change and lock"; onClicked: screen.submit() }
    Push { Layout.fillWidth: true; flat: true; text: "Back"; onClicked: screen.canceled() }
}
