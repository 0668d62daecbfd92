import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

// Draws the `View` that `device.screen` gives (screens/shapes.ts). Children stand below it.
Sheet {
    id: screen

    required property AgentLink link
    /** The titles of its parts, by the names that `device.screen` knows. */
    required property var parts
    property string part: Object.keys(parts)[0]
    /** False for a screen that has something to show while this agent is away. */
    property bool needsAgent: true
    property var chosen: ({})
    property var view: null
    property string problem: ""
    property int asked: 0

    /** A button that leads to another screen or agent. */
    signal pressed(var button)

    function load(once) {
        if (!visible || (needsAgent && !link.isOwned)) return
        const number = ++asked
        const finish = (next, error) => {
            if (!screen || number !== asked) return
            problem = error
            if (next && JSON.stringify(next) !== JSON.stringify(view)) view = next
        }
        link.run("screen", { screen: part, chosen: Object.assign({}, chosen, once), status: link.status ?? {} }, next => finish(next, ""), {
            failure: (error, code) => {
                if (code === "timeout") link.complain(error, code)
                finish(null, code === "timeout" ? "" : error)
            }
        })
    }

    function show(choices) {
        chosen = Object.assign({}, chosen, { before: undefined }, choices, { listen: undefined })
        search.text = chosen.search ?? ""
        contentY = 0
        load(choices)
    }

    function press(button) {
        if (button.show) show(button.show)
        else if (button.form) link.open(button.form)
        else if (button.step) link.act(button.step)
        else if (button.agent) pressed(button)
        else link.transferring(button)
    }

    // Leaving the screen also leaves an older page.
    onVisibleChanged: {
        chosen = Object.assign({}, chosen, { before: undefined })
        if (!needsAgent) load()
    }

    Connections {
        target: screen.link
        function onStale() { screen.load() }
    }

    RowLayout {
        visible: Object.keys(screen.parts).length > 1
        spacing: screen.narrow ? Theme.medium : Theme.xlarge
        Repeater {
            model: Object.keys(screen.parts)
            PartTab {
                text: screen.parts[modelData]
                current: screen.part === modelData
                onClicked: {
                    screen.part = modelData
                    screen.chosen = {}
                    screen.problem = ""
                    screen.view = null
                    screen.show({})
                }
            }
        }
    }
    Card {
        visible: screen.part === "overview" && screen.link.approvals?.length > 0
        border.color: Theme.primary
        Entry {
            title: Format.count(screen.link.approvals?.length, "request") + " waiting for you"
            Push { small: true; primary: true; text: "Review"; onClicked: screen.pressed({ agent: screen.link.address, screen: "Approvals" }) }
        }
    }
    Repeater {
        model: screen.view?.warnings
        Banner { radius: Theme.radius; text: Format.prose(modelData) }
    }
    GridLayout {
        visible: figures.count > 0
        columns: screen.narrow ? 2 : 3
        columnSpacing: Theme.medium
        rowSpacing: Theme.medium

        Repeater {
            id: figures
            model: screen.view?.figures
            Card {
                Layout.columnSpan: screen.narrow && index === 0 ? 2 : 1
                Layout.fillHeight: true
                Layout.preferredWidth: 100
                ColumnLayout {
                    spacing: Theme.tiny
                    Words { quiet: true; size: Theme.smallText; text: modelData.label }
                    Words { size: Theme.figureText; fontSizeMode: Text.HorizontalFit; minimumPixelSize: 10; wrapMode: Text.NoWrap; strong: true; text: modelData.value }
                    Words { quiet: true; size: Theme.smallText; text: modelData.note }
                }
            }
        }
    }
    Card {
        visible: !!screen.view?.chart
        title: screen.view?.chart?.title ?? ""
        SpendingChart { bars: (screen.view?.chart?.bars ?? []).slice(screen.narrow ? -7 : 0) }
    }
    Field {
        id: search
        visible: !!screen.view?.search
        name: "Search"
        hint: screen.view?.search ? screen.view.search + ", then Enter" : ""
        onAccepted: screen.show({ search: text })
        onTextChanged: if (text === "" && screen.chosen.search) screen.show({ search: "" })
    }
    Flow {
        visible: choices.count > 0
        Layout.fillWidth: true
        spacing: Theme.medium
        Repeater {
            id: choices
            model: screen.view?.choices?.length ?? 0
            Row {
                id: choice
                readonly property var given: screen.view?.choices?.[index]
                spacing: Theme.tiny
                rightPadding: Theme.medium
                Repeater {
                    model: choice.given?.options.length ?? 0
                    Chip {
                        readonly property var option: choice.given?.options[index]
                        text: option?.label ?? ""
                        current: option?.value === choice.given?.value
                        onClicked: screen.show({ [choice.given.name]: option.value })
                    }
                }
            }
        }
    }
    Banner { radius: Theme.radius; text: Format.prose(screen.problem) }
    Card {
        visible: !screen.view && screen.problem === ""
        Absence { list: null; offline: screen.link.problem !== "" }
    }
    Repeater {
        model: screen.view?.sections.length ?? 0
        ListCard {
            required property int index
            section: screen.view?.sections[index] ?? { title: "", rows: [] }
            narrow: screen.narrow
            onPressed: button => screen.press(button)
        }
    }
}
