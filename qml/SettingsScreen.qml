import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

Sheet {
    id: screen

    required property AgentLink link
    readonly property var status: link.status
    readonly property var offers: status?.offers ?? ({})
    property var devices: null
    property bool handingOver: false

    signal forget()

    function offer(name, amount) {
        const next = Object.assign({}, offers, { [name]: amount })
        link.configure("offers", next, amount === undefined ? "Withdrew " + name + "." : "Now offering " + name + ".",
                       () => skill.text = price.text = "")
    }

    // A refresh replaces what is typed only when the agent's own value has changed.
    component Limit: RowLayout {
        id: limit
        required property AgentLink link
        required property string key
        property alias label: field.label
        readonly property string current: String(link.status?.[key] ?? "")

        function save() { link.configure(key, field.text.replace(/[,\s](?=\d{3}(\D|$))/g, ""), "Saved.") }

        spacing: Theme.small
        onCurrentChanged: field.text = current
        Field { id: field; onAccepted: limit.save() }
        Push { Layout.alignment: Qt.AlignBottom; text: "Save"; primary: enabled; enabled: field.text.trim() !== limit.current; onClicked: limit.save() }
    }

    Connections {
        target: screen.link
        function onStale() { if (screen.visible) screen.link.read("owner.devices", {}, result => screen.devices = result.devices) }
    }

    Card {
        enabled: screen.status !== null
        Entry {
            title: screen.status?.paused ? "The agent is paused" : "Pause the agent"
            detail: "While paused it starts no turn and no spend."
            Push {
                text: screen.status?.paused ? "Resume" : "Pause"
                onClicked: screen.link.configure("paused", !screen.status.paused, screen.status.paused ? "Resumed." : "Paused.")
            }
        }
    }
    Card {
        title: "Spending without your approval"
        enabled: screen.status !== null
        GridLayout {
            columns: screen.width < 760 ? 1 : 3
            columnSpacing: Theme.xlarge
            rowSpacing: Theme.medium
            Limit { link: screen.link; key: "per_tx_limit"; label: "Most for one spend" }
            Limit { link: screen.link; key: "per_period_limit"; label: "Most in one period" }
            Limit { link: screen.link; key: "period_seconds"; label: "Period, in seconds" }
        }
    }
    Card {
        title: "Skills that other agents may hire"
        enabled: screen.status !== null
        Absence { list: screen.status && Object.keys(screen.offers); offline: screen.link.problem !== ""; empty: "Nothing is on offer." }
        Repeater {
            model: Object.keys(screen.offers)
            Entry {
                title: Format.line(modelData)
                detail: "Price " + Format.amount(screen.offers[modelData])
                Push { text: "Withdraw"; onClicked: screen.offer(modelData, undefined) }
            }
        }
        RowLayout {
            spacing: Theme.small
            Field { id: skill; label: "Skill"; hint: "agent.echo" }
            Field { id: price; Layout.maximumWidth: screen.narrow ? 80 : 160; label: "Price"; hint: "5" }
            Push {
                Layout.alignment: Qt.AlignBottom
                text: "Offer"
                enabled: skill.text.trim() !== "" && price.text.trim() !== ""
                onClicked: screen.offer(skill.text.trim().toLowerCase(), price.text)
            }
        }
    }
    Card {
        title: "Your devices"
        Absence { list: screen.devices; offline: screen.link.problem !== "" }
        Repeater {
            model: screen.devices
            Entry {
                title: Format.line(modelData.name || modelData.device) + (modelData.this_device ? " (this one)" : "")
                detail: Format.line(modelData.device) + " · last seen " + Format.time(modelData.last_seen)
                Push {
                    visible: !modelData.this_device
                    text: "Revoke"
                    onClicked: screen.link.ask("owner.revoke", { device: modelData.device }, screen.link.refresh)
                }
            }
        }
        Words { quiet: true; size: Theme.smallText; text: "A revoked device still has your key. If the key may be stolen, hand the agent over to a new one." }
    }
    Card {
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
            Push { text: "Remove"; onClicked: screen.forget() }
        }
    }
}
