import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

Sheet {
    id: screen

    required property AgentLink link
    readonly property var status: link.status
    property var transactions: null
    property bool complete: true
    property var notices: null

    signal review()

    component Figure: Card {
        id: figure
        property string label
        property string value
        property string note

        Layout.fillHeight: true
        Layout.preferredWidth: 100
        ColumnLayout {
            spacing: Theme.tiny
            Words { quiet: true; size: Theme.smallText; text: figure.label }
            Words { objectName: figure.label; size: text.length > 9 ? Theme.headingText : Theme.titleText; strong: true; text: figure.value }
            Words { quiet: true; size: Theme.smallText; text: figure.note }
        }
    }

    Connections {
        target: screen.link
        function onStale() {
            if (!screen.visible) return
            screen.link.read("wallet.history", { limit: 100 }, result => {
                screen.transactions = result.transactions
                screen.complete = !result.next
            })
            screen.link.run("notices", { limit: 200 }, all => {
                screen.notices = all.filter(notice => notice.agent === screen.link.address).slice(-8).reverse()
            })
        }
    }

    Card {
        visible: screen.link.approvals?.length > 0
        border.color: Theme.primary
        Entry {
            title: Format.count(screen.link.approvals?.length, "request") + " waiting for you"
            Push { primary: true; text: "Review"; onClicked: screen.review() }
        }
    }
    GridLayout {
        columns: screen.narrow ? 2 : 3
        columnSpacing: Theme.medium
        rowSpacing: Theme.medium

        Figure {
            Layout.columnSpan: screen.narrow ? 2 : 1
            label: "Balance"
            value: Format.amount(screen.status?.balance)
            note: screen.link.bridge.network === "local" ? "play money" : "shielded"
        }
        Figure {
            label: "Allowance left"
            value: Format.amount(screen.status?.allowance_left)
            note: screen.status ? "of " + Format.amount(screen.status.per_period_limit) + " in any " + Format.span(screen.status.period_seconds * 1000) : ""
        }
        Figure { label: "Limit for one spend"; value: Format.amount(screen.status?.per_tx_limit); note: "above it, you approve" }
    }
    Card {
        title: screen.complete ? "Spent each day" : "Spent each day, in the latest 100 transactions"
        Absence { list: screen.transactions && chart.spends; offline: screen.link.problem !== ""; empty: "Nothing spent yet." }
        SpendingChart { id: chart; visible: spends.length > 0; transactions: screen.transactions ?? []; days: screen.narrow ? 7 : 14 }
    }
    Card {
        title: "Recent activity"
        Absence { list: screen.notices; empty: "Spends, income and messages will show here." }
        Repeater {
            model: screen.notices
            Entry { title: Format.brief(modelData.text); detail: Format.time(modelData.at) }
        }
    }
    Card {
        title: "The agent’s address"
        Copyable { text: screen.link.address; color: Theme.secondary }
    }
}
