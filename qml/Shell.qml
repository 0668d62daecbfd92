import QtQuick
import QtQuick.Controls.Basic
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

// One agent's screens, with the navigation at the side or, when narrow, on top.
Item {
    id: shell

    required property Bridge bridge
    required property string address
    required property var agents
    required property var calling
    readonly property alias link: agentLink
    readonly property bool narrow: width < 720
    readonly property var screens: ["Overview", "Chat", "Approvals", "Money", "Tasks", "Vault", "Contacts", "Settings", "All agents"]
    readonly property var titles: link.isApprover ? ["Approvals"] : screens.slice(0, -1)
    required property string wanted
    readonly property string current: link.isApprover && wanted !== "All agents" ? "Approvals" : wanted
    readonly property Item focused: Window.activeFocusItem
    /** Gets the keyboard back when a form closes. */
    property Item lastFocused: null

    signal choose(string agent, string screen)
    signal forget()
    signal add()

    function nameOf(agent) {
        return Format.brief((agent === address && link.status?.name) || agents.find(known => known.address === agent)?.name || agent)
    }

    function follow(button) {
        if (button.agent === address) wanted = button.screen
        else choose(button.agent, button.screen)
    }

    onFocusedChanged: if (!link.form && focused?.activeFocusOnTab) lastFocused = focused
    onCurrentChanged: {
        bridge.notePresence()
        Qt.callLater(link.refresh)
    }

    AgentLink {
        id: agentLink
        visible: false
        bridge: shell.bridge
        address: shell.address
        onTold: (text, good) => toast.show(text, good)
    }

    GridLayout {
        anchors.fill: parent
        // So that the keyboard stays in the form.
        enabled: !shell.link.form
        columns: shell.narrow ? 1 : 2
        columnSpacing: 0
        rowSpacing: 0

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
                                        onClicked: { chooser.close(); shell.follow({ agent: modelData.address, screen: "Overview" }) }
                                    }
                                }
                                Tab { visible: shell.agents.length > 1; text: "All agents"; onClicked: { chooser.close(); shell.wanted = text } }
                                Tab { text: "Pair another agent…"; onClicked: { chooser.close(); shell.add() } }
                            }
                        }
                    }
                    Push { visible: shell.narrow; flat: true; text: "Lock"; onClicked: shell.bridge.lock() }
                }
                GridLayout {
                    columns: shell.narrow ? 4 : 1
                    columnSpacing: 2
                    rowSpacing: 2

                    Repeater {
                        model: shell.titles
                        Tab {
                            text: modelData
                            compact: shell.narrow && shell.titles.length > 1
                            current: shell.current === modelData
                            badge: modelData === "Approvals" && shell.link.approvals?.length ? shell.link.approvals.length : ""
                            onClicked: shell.wanted = modelData
                            Shortcut { sequence: "Alt+" + (index + 1); enabled: shell.visible && !shell.link.form; onActivated: shell.wanted = modelData }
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
            Transfers { link: shell.link }
            StackLayout {
                currentIndex: shell.screens.indexOf(shell.current)

                ViewScreen {
                    link: shell.link
                    parts: ({ overview: "Overview" })
                    onPressed: button => shell.follow(button)
                    Card { title: "The agent’s address"; Copyable { text: shell.address; color: Theme.secondary } }
                }
                ChatScreen { link: shell.link }
                ApprovalsScreen { link: shell.link; onForget: shell.forget() }
                ViewScreen { link: shell.link; parts: ({ payments: "Payments", accounts: "Accounts", tabs: "Tabs" }) }
                ViewScreen { link: shell.link; parts: ({ tasks: "History", market: "Marketplace", skills: "Skills" }) }
                ViewScreen { link: shell.link; parts: ({ vault: "Vault" }) }
                ViewScreen { link: shell.link; parts: ({ contacts: "Contacts" }) }
                SettingsScreen { link: shell.link; onForget: shell.forget() }
                ViewScreen { link: shell.link; parts: ({ fleet: "All agents" }); needsAgent: false; onPressed: button => shell.follow(button) }
            }
        }
    }
    Loader {
        anchors.fill: parent
        active: !!shell.link.form
        sourceComponent: FormDialog { link: shell.link; form: shell.link.form ?? { title: "" } }
        onActiveChanged: if (!active) Qt.callLater(() => shell?.link.form || shell?.lastFocused?.forceActiveFocus(Qt.TabFocusReason))
    }
    Toast { id: toast; takesEscape: !shell.link.form }
}
