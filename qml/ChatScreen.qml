import QtQuick
import QtQuick.Controls.Basic
import QtQuick.Dialogs
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

Item {
    id: screen

    required property AgentLink link
    property bool loaded: false
    property string newestAt: ""
    property int replying: 0
    property string transfer: ""
    /** Files in the vault that the next message will name. */
    property var attached: []
    readonly property string message: [draft.text.trim()].concat(attached.map(file => "File “" + file.label + "” is in the vault at " + file.address)).join("\n").trim()

    /** `who` is owner, agent or failure. Returns the message's place. */
    function add(who, words) {
        messages.insert(0, { who, words, doing: "" })
        list.positionViewAtBeginning()
        return messages.count
    }

    function send(text) {
        add("owner", text)
        const place = add("agent", "")
        const change = fields => messages.set(messages.count - place, fields)
        let streamed = ""
        const finish = (who, words) => {
            replying--
            change({ who, words, doing: "" })
        }
        replying++
        link.ask("chat.send", { message: text }, result => finish("agent", result.reply), {
            chunk: part => {
                streamed = part.text === undefined ? "" : streamed + part.text
                change({ words: streamed, doing: part.skill ? "Running " + Format.line(part.skill) + "…" : "" })
            },
            failure: error => finish("failure", error)
        })
    }

    function submit() {
        if (message === "") return
        send(message)
        attached = []
        draft.text = ""
    }

    function attach(fileUrl) {
        link.put(fileUrl, line => transfer = line, file => {
            attached = attached.concat([file])
            draft.take()
        })
    }

    onVisibleChanged: if (visible) draft.take()

    Connections {
        target: screen.link
        function onStale() {
            if (!screen.visible || screen.loaded || !screen.link.isOwned) return
            screen.link.read("chat.history", { limit: 100 }, result => {
                if (screen.loaded) return
                screen.loaded = true
                screen.newestAt = result.messages[result.messages.length - 1]?.at ?? ""
                if (messages.count > 0) return
                for (const { role, text } of result.messages) screen.add(role, text)
            })
        }
        function onNoticed(notice) {
            if (notice.kind === "chat" && screen.loaded && notice.at > screen.newestAt) screen.add("agent", notice.text)
        }
    }
    ListModel { id: messages }
    FileDialog { id: picker; objectName: "attachment"; title: "Send a file to the agent"; onAccepted: screen.attach(selectedFile) }
    DropArea { anchors.fill: parent; onDropped: drop => drop.urls.forEach(screen.attach) }

    ColumnLayout {
        anchors { top: parent.top; bottom: parent.bottom; horizontalCenter: parent.horizontalCenter; bottomMargin: Theme.large }
        width: Math.min(860, parent.width - 2 * (parent.width < 560 ? Theme.medium : Theme.xlarge))
        spacing: Theme.medium

        ListView {
            id: list
            Layout.fillWidth: true
            Layout.fillHeight: true
            clip: true
            spacing: Theme.small
            verticalLayoutDirection: ListView.BottomToTop
            boundsBehavior: Flickable.StopAtBounds
            model: messages
            footer: Item { height: Theme.large }
            ScrollBar.vertical: ScrollBar {}

            delegate: Item {
                width: list.width
                height: bubble.height

                Rectangle {
                    id: bubble
                    x: who === "owner" ? parent.width - width : 0
                    width: body.width + 2 * Theme.medium
                    height: body.height + 2 * Theme.small
                    radius: Theme.radius
                    color: who === "owner" ? Theme.primaryWash : Theme.raised

                    Words { id: measure; visible: false; wrapMode: Text.NoWrap; text: body.text }
                    Copyable {
                        id: body
                        x: Theme.medium
                        y: Theme.small
                        width: Math.min(Math.ceil(measure.implicitWidth) + 2, list.width * 0.85 - 2 * Theme.medium)
                        text: Format.visible(words) || doing || "…"
                        color: who === "failure" ? Theme.error : words === "" ? Theme.secondary : Theme.text
                    }
                }
            }
            Absence {
                anchors.centerIn: parent
                width: Math.min(360, parent.width)
                visible: messages.count === 0
                horizontalAlignment: Text.AlignHCenter
                list: screen.loaded ? [] : null
                offline: screen.link.problem !== ""
                empty: "Tell your agent what to do. /help lists the commands that work without a model."
            }
        }
        Card {
            visible: screen.attached.length > 0 || screen.transfer !== ""
            Repeater {
                model: screen.attached
                Entry {
                    title: Format.line(modelData.label)
                    detail: Format.bytes(modelData.size) + ", stored in the vault. Your next message names it."
                    Push { flat: true; text: "Leave out"; onClicked: screen.attached = screen.attached.filter((_, place) => place !== index) }
                }
            }
            Words { visible: text !== ""; quiet: true; text: screen.transfer }
        }
        RowLayout {
            spacing: Theme.small
            Push { text: "File"; enabled: screen.transfer === ""; Accessible.name: "Send a file"; onClicked: picker.open() }
            Field { id: draft; name: "Message"; hint: "Message"; onAccepted: screen.submit(); onTextChanged: screen.link.bridge.notePresence() }
            Push { visible: screen.replying === 1 && screen.message === ""; text: "Stop"; onClicked: screen.send("/stop") }
            Push { visible: screen.replying !== 1 || screen.message !== ""; primary: true; text: "Send"; enabled: screen.message !== ""; onClicked: screen.submit() }
        }
    }
}
