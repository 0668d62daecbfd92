import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

Sheet {
    id: screen

    required property AgentLink link
    property var hired: null
    property var served: null
    readonly property var tasks: hired && served && hired.concat(served).sort((a, b) => a.updated_at < b.updated_at ? 1 : -1)
    property var offers: null
    property bool searching: false
    /** The offer that the person is about to take up. */
    property var chosen: null
    property bool hiring: false
    property string answer: ""

    function loadTasks() {
        link.read("agent.tasks", { role: "hired", limit: 20 }, result => hired = result.tasks)
        link.read("agent.tasks", { role: "served", limit: 20 }, result => served = result.tasks)
    }

    function search() {
        searching = true
        link.ask("agent.discover", { limit: 50 }, result => {
            searching = false
            offers = [].concat(...result.agents.map(agent => agent.skills.map(skill => ({ agent, skill }))))
        }, {
            failure: (error, code) => {
                searching = false
                link.complain(error, code)
            }
        })
    }

    // The price that was shown is the most that is paid.
    function hire() {
        const finish = text => {
            hiring = false
            answer = text
            link.refresh()
        }
        const { agent, skill } = chosen
        hiring = true
        answer = ""
        link.ask("agent.task", { agent_address: agent.address, skill: skill.id, params: input.text.trim() || "{}", max_price: skill.price },
                 task => finish(task.state + ": " + Format.line(task.result ?? task.error ?? task.note ?? "")), { failure: finish })
    }

    Connections {
        target: screen.link
        function onStale() {
            if (!screen.visible) return
            screen.loadTasks()
            if (!screen.offers && !screen.searching) screen.search()
        }
    }

    Card {
        title: "Tasks"
        Absence { list: screen.tasks; offline: screen.link.problem !== ""; empty: "Your agent has not hired or been hired yet." }
        Repeater {
            model: screen.tasks
            Entry {
                id: row
                readonly property bool ended: ["completed", "failed", "canceled", "rejected"].includes(modelData.state)

                title: Format.line(modelData.skill) + (modelData.role === "hired" ? " from " : " for ") + Format.brief(modelData.agent_address)
                detail: Format.time(modelData.updated_at) + (modelData.role === "hired" ? " · paid " : " · received ") + Format.amount(modelData.paid)
                    + (modelData.error ? " · " + Format.line(modelData.error) : "")
                value: Format.line(modelData.state)
                tint: modelData.state === "completed" ? Theme.success : ended ? Theme.secondary : Theme.warning
                Push {
                    visible: !row.ended
                    text: "Cancel"
                    onClicked: screen.link.ask("agent.cancel", { task_id: modelData.task_id }, screen.loadTasks)
                }
            }
        }
    }
    Card {
        visible: screen.chosen !== null
        border.color: Theme.primary
        title: screen.chosen ? "Hire " + Format.line(screen.chosen.agent.name) + " for " + Format.line(screen.chosen.skill.id) : ""

        Copyable { text: screen.chosen?.agent.address ?? ""; color: Theme.secondary; font.pixelSize: Theme.smallText }
        Field { id: input; label: "Parameters, as JSON"; hint: '{"text": "hello"}' }
        Copyable { visible: text !== ""; text: screen.answer }
        RowLayout {
            Layout.alignment: Qt.AlignRight
            Push { flat: true; text: "Close"; onClicked: screen.chosen = null }
            Push { primary: true; enabled: !screen.hiring; text: screen.hiring ? "Working…" : "Hire for " + Format.amount(screen.chosen?.skill.price); onClicked: screen.hire() }
        }
    }
    Card {
        RowLayout {
            Words { strong: true; text: "Marketplace" }
            Push { flat: true; enabled: !screen.searching; text: screen.searching ? "Searching…" : "Search again"; onClicked: screen.search() }
        }
        Absence { list: screen.offers; offline: screen.link.problem !== ""; empty: "No agent offers a skill just now." }
        Repeater {
            model: screen.offers
            Entry {
                title: Format.line(modelData.skill.id) + " by " + Format.line(modelData.agent.name) + (modelData.agent.online ? "" : " (offline)")
                detail: Format.line(modelData.skill.description ?? "")
                value: modelData.skill.price === "0" ? "Free" : Format.amount(modelData.skill.price)
                Push {
                    text: "Hire"
                    onClicked: {
                        screen.chosen = modelData
                        screen.answer = ""
                        Qt.callLater(input.take)
                    }
                }
            }
        }
    }
}
