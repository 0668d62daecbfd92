import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

Sheet {
    id: screen

    required property Bridge bridge
    readonly property bool isNew: bridge.stage === "new"
    readonly property bool connecting: bridge.stage === "connecting"
    readonly property bool asksNetwork: isNew && bridge.asksNetwork
    property bool restoring: false
    property bool busy: false
    property string problem: ""

    signal created(string phrase)

    function submit() {
        if (busy) return
        problem = isNew && passphrase.text !== again.text ? "The two passphrases differ."
                : asksNetwork && choice.network === "" ? "Choose the network that your agent is on." : ""
        if (problem !== "") return
        busy = true
        const args = { passphrase: passphrase.text, phrase: restoring ? words.text : undefined }
        bridge.enter(isNew ? "create" : "unlock", asksNetwork ? Object.assign(args, choice.answer) : args, reply => {
            busy = false
            if (reply.ok) return created(reply.result.phrase ?? "")
            problem = reply.error.replace(/^\w+: passphrase: /, "")
            if (!isNew) passphrase.text = ""
        })
    }

    centred: true
    widest: 400
    onConnectingChanged: Qt.callLater(passphrase.take)
    Component.onCompleted: passphrase.take()

    Image { source: "icon.png"; sourceSize: Qt.size(56, 56) }
    Words { size: Theme.titleText; strong: true; text: screen.connecting ? "Starting…" : screen.isNew ? "Own an agent" : "Locked" }
    Words {
        quiet: true
        text: screen.connecting ? (screen.bridge.problem ? screen.bridge.problem + " Still trying." : "Waiting for the agent module.")
            : screen.isNew ? "Your key approves spends and opens your files. A passphrase keeps other apps away from it."
            : "Enter your passphrase to read and approve."
    }
    ColumnLayout {
        visible: !screen.connecting
        spacing: Theme.medium

        Field { id: words; visible: screen.restoring; label: "Recovery phrase"; hint: "24 words"; onAccepted: passphrase.take() }
        Field { id: passphrase; label: "Passphrase"; secret: true; hint: screen.isNew ? "At least 8 characters" : ""; onAccepted: screen.isNew ? again.take() : screen.submit() }
        Field { id: again; visible: screen.isNew; label: "Passphrase again"; secret: true; onAccepted: screen.submit() }
        NetworkChoice { id: choice; visible: screen.asksNetwork; onAnswerChanged: screen.problem = "" }
        Words { visible: text !== ""; text: screen.problem; color: Theme.error }
        Push {
            Layout.fillWidth: true
            primary: true
            enabled: !screen.busy && passphrase.text !== ""
            text: screen.busy ? "Working…" : !screen.isNew ? "Unlock" : screen.restoring ? "Restore my key" : "Create my key"
            onClicked: screen.submit()
        }
        Push {
            Layout.fillWidth: true
            visible: screen.isNew
            flat: true
            text: screen.restoring ? "Make a new key instead" : "I have a recovery phrase"
            onClicked: screen.restoring = !screen.restoring
        }
    }
}
