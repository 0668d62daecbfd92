import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

Sheet {
    id: screen

    required property AgentLink link
    readonly property int shownAtOnce: 50
    readonly property string shownIds: (link.approvals ?? []).slice(0, shownAtOnce).map(approval => approval.approval_id).join()
    property var shown: []
    /** What this device has decided since it was unlocked, newest first. */
    property var decided: []
    property double now: Date.now()

    signal forget()

    function note(approval, state, tint, detail) {
        const entry = { id: approval.approval_id, summary: approval.summary, state, tint, detail: detail ?? "" }
        decided = [entry].concat(decided.filter(other => other.id !== entry.id)).slice(0, 20)
    }

    function approve(approval) {
        const id = approval.approval_id
        const failed = state => ({ failure: error => note(approval, state, Theme.error, error) })
        note(approval, "Approving…", Theme.secondary)
        link.run("approve", { id }, result => {
            const missing = result.signatures_missing
            if (result.status === "signed") return note(approval, "Signed", Theme.warning, "It needs " + Format.count(missing, "more signature") + ".")
            note(approval, "Under way…", Theme.warning)
            link.ask("owner.outcome", { approval_id: id }, () => note(approval, "Done", Theme.success), failed("Not confirmed"))
        }, failed("Not confirmed"))
    }

    function deny(approval) {
        note(approval, "Denying…", Theme.secondary)
        link.ask("owner.deny", { approval_id: approval.approval_id }, () => note(approval, "Denied", Theme.secondary), {
            failure: error => note(approval, "Not confirmed", Theme.error, error)
        })
    }

    // The buttons rest whenever the list moves, so that a click meant for one request cannot land on the next.
    onShownIdsChanged: {
        shown = (link.approvals ?? []).slice(0, shownAtOnce)
        settling.restart()
    }

    Timer { id: settling; interval: 700 }
    Timer { interval: 1000; repeat: true; triggeredOnStart: true; running: screen.visible; onTriggered: screen.now = Date.now() }

    Card {
        visible: !screen.link.approvals?.length
        Absence { list: screen.link.approvals; offline: screen.link.problem !== ""; empty: "Nothing waits for you. Spends above " + (screen.link.isApprover ? "the approvers’ sum" : "your limits") + " will show here." }
    }
    Repeater {
        model: screen.shown
        Card {
            id: card
            readonly property var approval: modelData
            readonly property double leftMs: Date.parse(approval.expires_at) - screen.now
            readonly property bool open: !settling.running && leftMs > 0
                && !screen.decided.some(entry => entry.id === approval.approval_id && entry.state.endsWith("…"))
            readonly property bool signed: screen.decided.some(entry => entry.id === approval.approval_id && entry.state === "Signed")

            Words { size: Theme.bodyText + 2; strong: true; text: Format.brief(card.approval.summary) }
            Repeater {
                model: card.approval.lines
                Term { stacked: screen.narrow; name: modelData.name; value: Format.line(modelData.value) }
            }
            Rectangle { Layout.fillWidth: true; implicitHeight: 1; color: Theme.border }
            Term { stacked: screen.narrow; name: "Asked by"; value: Format.line(card.approval.requested_by) }
            Term { stacked: screen.narrow; name: "Held because"; value: Format.line(card.approval.reason) }
            RowLayout {
                spacing: Theme.small
                Words { color: card.leftMs < 300000 ? Theme.warning : Theme.secondary; text: card.leftMs > 0 ? Format.span(card.leftMs) + " left" : "Expired" }
                Push { text: "Deny"; enabled: card.open; onClicked: screen.deny(card.approval) }
                Push { text: card.signed ? "You have signed" : "Approve"; primary: true; enabled: card.open && !card.signed; onClicked: screen.approve(card.approval) }
            }
        }
    }
    Words {
        visible: screen.link.approvals?.length > screen.shownAtOnce
        quiet: true
        text: (screen.link.approvals?.length - screen.shownAtOnce) + " more wait behind these."
    }
    Card {
        visible: screen.decided.length > 0
        title: "Your decisions"
        Repeater {
            model: screen.decided
            Entry { title: Format.brief(modelData.summary); detail: Format.line(modelData.detail); value: modelData.state; tint: modelData.tint }
        }
    }
    Card {
        visible: screen.link.isApprover
        Entry {
            title: "You are an approver of this agent, not its owner."
            detail: "You see the requests that need several signatures, and nothing else."
            Push { small: true; text: "Remove"; Accessible.name: "Remove from this device"; onClicked: screen.forget() }
        }
    }
}
