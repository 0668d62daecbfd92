import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

// Asks which network the person's agents are on. Nothing is chosen for them, because a wrong guess finds no agent.
ColumnLayout {
    id: choice

    /** local, logos, or empty until the person has chosen. */
    property string network: ""
    property bool customising: false
    /** The arguments that the module takes for this choice. */
    readonly property var answer: ({ network, messaging_config: network === "logos" ? settings.text : "" })

    function take() { local.forceActiveFocus(Qt.TabFocusReason) }

    spacing: Theme.small

    Words { quiet: true; size: Theme.smallText; text: "Which network is your agent on?" }
    Option {
        id: local
        text: "Local network"
        detail: "Play money on this computer, where a plain “agent up” starts an agent."
        checked: choice.network === "local"
        onClicked: choice.network = "local"
    }
    Option {
        text: "Logos network"
        detail: "The public network. Your agent can be on any computer."
        checked: choice.network === "logos"
        onClicked: choice.network = "logos"
    }
    Push {
        Layout.fillWidth: true
        visible: choice.network === "logos" && !choice.customising
        flat: true
        text: "My agent has its own messaging settings"
        onClicked: { choice.customising = true; settings.take() }
    }
    Field {
        id: settings
        visible: choice.network === "logos" && choice.customising
        label: "Messaging settings"
        hint: "A preset or JSON, as for --messaging-config"
    }
}
