import QtQuick
import QtQuick.Controls.Basic
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

// One agent's screens, with the navigation at the side or, when narrow, on top.
GridLayout {
    id: shell

    required property Bridge bridge
    required property string address
    required property var agents
    required property var calling
    readonly property alias link: agentLink
    readonly property bool narrow: width < 720
    readonly property var titles: ["Overview", "Chat", "Approvals", "Vault", "Tasks", "Settings"]

    signal choose(string agent)
    signal forget()
    signal add()

    function nameOf(agent) {
        return Format.brief((agent === address && link.status?.name) || agents.find(known => known.address === agent)?.name || agent)
    }

    columns: narrow ? 1 : 2
    columnSpacing: 0
    rowSpacing: 0

    AgentLink {
        id: agentLink
        visible: false
        bridge: shell.bridge
        address: shell.address
        onTold: (text, good) => toast.show(text, good)
    }

    Rectangle {
        Layout.fillWidth: shell.narrow
        Layout.fillHeight: !shell.narrow
        implicitWidth: 208
        implicitHeight: side.implicitHeight + 2 * Theme.medium
        color: Theme.sunken

        ColumnLayout {
            id: side
            anchors { fill: parent; margins: Theme.medium }
            spacing: Theme.small

            RowLayout {
                Tab {
                    id: switcher
                    text: shell.nameOf(shell.address)
                    opens: true
                    badge: shell.calling.length > 0 ? "!" : ""
                    current: true
                    Accessible.name: "Choose an agent"
                    background: Rectangle { radius: Theme.radius; color: "transparent"; border.color: switcher.visualFocus ? Theme.text : Theme.border }
                    onClicked: chooser.open()

                    Popup {
                        id: chooser
                        y: switcher.height + Theme.tiny
                        width: switcher.width
                        padding: Theme.tiny
                        focus: true
                        background: Rectangle { radius: Theme.radius; color: Theme.raised; border.color: Theme.border }
                        contentItem: ColumnLayout {
                            spacing: 2
                            Repeater {
                                model: shell.agents
                                Tab {
                                    text: shell.nameOf(modelData.address)
                                    current: modelData.address === shell.address
                                    badge: shell.calling.includes(modelData.address) ? "!" : ""
                                    onClicked: { chooser.close(); shell.choose(modelData.address) }
                                }
                            }
                            Tab { text: "Pair another agent…"; onClicked: { chooser.close(); shell.add() } }
                        }
                    }
                }
                Push { visible: shell.narrow; flat: true; text: "Lock"; onClicked: shell.bridge.lock() }
            }
            GridLayout {
                columns: shell.narrow ? 3 : 1
                columnSpacing: 2
                rowSpacing: 2

                Repeater {
                    model: shell.titles
                    Tab {
                        text: modelData
                        compact: shell.narrow
                        current: pages.currentIndex === index
                        badge: modelData === "Approvals" && shell.link.approvals?.length ? shell.link.approvals.length : ""
                        onClicked: pages.currentIndex = index
                        Shortcut { sequence: "Alt+" + (index + 1); enabled: shell.visible; onActivated: pages.currentIndex = index }
                    }
                }
            }
            Item { visible: !shell.narrow; Layout.fillHeight: true }
            Words {
                visible: !shell.narrow
                Layout.leftMargin: Theme.medium
                quiet: true
                size: Theme.smallText
                text: Format.network(shell.bridge.network)
            }
            Tab { visible: !shell.narrow; text: "Lock"; onClicked: shell.bridge.lock() }
        }
    }

    ColumnLayout {
        spacing: 0

        Banner {
            id: banner

            readonly property string problem: shell.bridge.problem || shell.link.problem

            text: Format.prose(problem) || (shell.link.status?.paused ? "Paused. The agent starts no turn and no spend." : "")

            Push { visible: banner.problem !== ""; enabled: !shell.link.refreshing; text: enabled ? "Try again" : "Trying…"; onClicked: shell.link.refresh() }
        }
        Item {
            Layout.fillWidth: true
            Layout.fillHeight: true

            StackLayout {
                id: pages
                anchors.fill: parent
                onCurrentIndexChanged: {
                    shell.bridge.notePresence()
                    Qt.callLater(shell.link.refresh)
                }

                OverviewScreen { link: shell.link; onReview: pages.currentIndex = 2 }
                ChatScreen { link: shell.link }
                ApprovalsScreen { link: shell.link }
                VaultScreen { link: shell.link }
                TasksScreen { link: shell.link }
                SettingsScreen { link: shell.link; onForget: shell.forget() }
            }
            Toast { id: toast }
        }
    }
}
