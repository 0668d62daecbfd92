import QtQuick
import QtQuick.Layouts

// The unlocked app: the list of agents, and either pairing or the chosen agent's screens.
Item {
    id: workspace

    required property Bridge bridge
    property var agents: null
    property string chosen: ""
    property string firstScreen: "Overview"
    property bool pairing: false
    property bool changingNetwork: false
    property string problem: ""
    /** Addresses of the other agents that have asked for an approval since they were last looked at. */
    property var calling: []

    function reload() {
        bridge.run("agents", {}, {
            reply: reply => {
                problem = reply.ok ? "" : reply.error
                if (!reply.ok) return
                agents = reply.result
                pairing = false
                chosen = (agents.find(agent => agent.current) ?? agents[0])?.address ?? ""
            }
        })
    }

    function hear(notice) {
        if (notice.agent === chosen) shell.item?.link.hear(notice)
        else if (notice.kind === "approval_held") calling = Array.from(new Set(calling.concat([notice.agent])))
    }

    onChosenChanged: {
        calling = calling.filter(address => address !== chosen)
        shell.active = false
        shell.active = chosen !== ""
    }
    Component.onCompleted: {
        reload()
        bridge.run("watch", {}, { chunk: hear, reply: () => {} })
    }

    MissingModules {
        id: modules
        width: parent.width
        bridge: workspace.bridge
        onLacksMessagingChanged: if (!lacksMessaging) shell.item?.link.refresh()
    }
    Item { id: page; anchors { fill: parent; topMargin: modules.visible ? modules.height : 0 } }

    Loader {
        id: shell
        anchors.fill: page
        active: false
        visible: !workspace.pairing
        sourceComponent: Shell {
            bridge: workspace.bridge
            agents: workspace.agents
            calling: workspace.calling
            address: workspace.chosen
            wanted: workspace.firstScreen
            onChoose: (agent, screen) => {
                workspace.firstScreen = screen
                workspace.bridge.run("use", { agent }, { reply: workspace.reload })
            }
            onForget: workspace.bridge.run("forget", { agent: address }, { reply: workspace.reload })
            onAdd: {
                workspace.firstScreen = "Overview"
                workspace.pairing = true
            }
        }
    }
    Loader {
        anchors.fill: page
        active: workspace.agents !== null && (workspace.pairing || workspace.chosen === "") && !workspace.changingNetwork
        sourceComponent: PairScreen {
            bridge: workspace.bridge
            canCancel: workspace.chosen !== ""
            canReach: !modules.lacksMessaging
            onDone: workspace.reload()
            onChangeNetwork: workspace.changingNetwork = true
        }
    }
    Loader {
        anchors.fill: page
        active: workspace.changingNetwork
        sourceComponent: NetworkScreen { bridge: workspace.bridge; onCanceled: workspace.changingNetwork = false }
    }
    Sheet {
        anchors.fill: page
        visible: workspace.agents === null
        centred: true
        widest: 400
        Words { quiet: true; horizontalAlignment: Text.AlignHCenter; text: workspace.problem || "Joining the network…" }
        Push { visible: workspace.problem !== ""; Layout.alignment: Qt.AlignHCenter; text: "Lock and try again"; onClicked: workspace.bridge.lock() }
    }
}
