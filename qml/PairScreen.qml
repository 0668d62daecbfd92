import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

Sheet {
    id: screen

    required property Bridge bridge
    property bool canCancel: false
    property bool canReach: true
    property bool busy: false
    property string problem: ""

    signal done()
    signal changeNetwork()

    function submit() {
        if (busy || !canReach) return
        const typed = code.text.trim()
        const isAddress = /^logos1/i.test(typed)
        busy = true
        problem = ""
        bridge.run(isAddress ? "use" : "pair", isAddress ? { agent: typed } : { code: typed }, {
            reply: reply => {
                if (!screen) return
                busy = false
                if (reply.ok) done()
                else problem = Format.prose(reply.error)
            }
        })
    }

    centred: true
    widest: 480
    Component.onCompleted: code.take()

    Words { size: Theme.titleText; strong: true; text: "Pair an agent" }
    Words { quiet: true; text: "Run “agent up” on the agent’s machine, and type the code that it prints. For an agent that you own already, or that names you as an approver, give its address." }
    Field { id: code; label: "Pairing code or address"; hint: "XXXXX-XXXXX-XXXXX-XXXXX-XXXXX"; onTextChanged: screen.problem = ""; onAccepted: screen.submit() }
    Words { visible: text !== ""; text: screen.problem; color: Theme.error }
    Push { Layout.fillWidth: true; primary: true; enabled: screen.canReach && !screen.busy && code.text.trim() !== ""; text: screen.busy ? "Looking for the agent…" : "Pair"; onClicked: screen.submit() }
    Push { Layout.fillWidth: true; visible: screen.canCancel; flat: true; text: "Back"; onClicked: screen.done() }
    RowLayout {
        Words { quiet: true; text: Format.network(screen.bridge.network) }
        Push { visible: screen.bridge.asksNetwork && !screen.canCancel; text: "Change network"; onClicked: screen.changeNetwork() }
    }
    ColumnLayout {
        spacing: Theme.tiny
        Words { quiet: true; size: Theme.smallText; text: "Your own address, for “agent up --owner”, a handover or a list of approvers" }
        Copyable { text: screen.bridge.address; color: Theme.secondary; font.pixelSize: Theme.smallText }
    }
}
