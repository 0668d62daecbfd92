import QtQuick
import QtTest

// Hosts the app as Basecamp does, and is the hand and eye of the test at `server`.
Item {
    id: root

    required property string server
    required property url view

    function post(path, body, done) {
        const request = new XMLHttpRequest()
        request.onreadystatechange = () => request.readyState === XMLHttpRequest.DONE && request.status === 200 && done(request.responseText)
        request.open("POST", server + path)
        request.send(JSON.stringify(body))
    }

    width: 1000
    height: 680

    // Basecamp's bridge: one string for each call, and only the events that were subscribed to.
    QtObject {
        id: logos

        property var subscribed: new Set()

        signal moduleEventReceived(string moduleName, string eventName, var data)

        function callModuleAsync(module, method, args, callback) { root.post("/call", { module, method, args }, callback) }
        function onModuleEvent(module, event) { return subscribed.add(module + " " + event).size > 0 }
        function listen() {
            root.post("/events", null, text => {
                for (const { module, event, args } of JSON.parse(text)) {
                    if (subscribed.has(module + " " + event)) moduleEventReceived(module, event, args)
                }
                listen()
            })
        }

        Component.onCompleted: listen()
    }

    Loader { id: app; anchors.fill: parent; focus: true; source: root.view }

    TestCase {
        id: hand

        property var command: null

        function items(item = root.Window.contentItem) {
            return item.visible ? [item].concat(...Array.from(item.children).map(child => items(child))) : []
        }

        function find(name, matches) {
            // Drawing settles the layouts, so that a click cannot land where a control stood before.
            grabImage(root)
            const item = items().find(candidate => candidate.enabled && matches(candidate))
            if (!item) throw new Error("Nothing to use: " + name)
            return item
        }

        function button(label) {
            return find(label, item => item.pressAndHold && (item.text === label || item.Accessible.name === label))
        }

        function reach(item) {
            for (let sheet = item.parent; sheet; sheet = sheet.parent) {
                if (!(sheet instanceof Flickable)) continue
                const bottom = item.mapToItem(sheet.contentItem, 0, item.height).y
                sheet.contentY = Math.min(bottom - item.height, Math.max(sheet.contentY, bottom - sheet.height))
            }
            mouseClick(item)
            return item
        }

        readonly property var actions: ({
            usable: label => void button(label),
            click: label => void reach(button(label)),
            type: (name, text) => {
                reach(find(name, item => item.placeholderText !== undefined && item.cursorPosition !== undefined && item.Accessible.name === name)).selectAll()
                keyClick(Qt.Key_Backspace)
                for (const character of text) keyClick(character === "\n" ? Qt.Key_Return : character)
            },
            press: keys => void keySequence(keys),
            // A file dialog is the system's, so the test answers for it.
            choose: (name, url) => {
                // A delegate is no child of the list that made it.
                const dialog = findChild(app.item, name) ?? items().map(item => findChild(item, name)).find(Boolean)
                if (!dialog.visible) throw new Error("The dialog is not open: " + name)
                dialog.selectedFile = url
                dialog.accepted()
                dialog.close()
            },
            read: () => items().filter(item => item.textFormat !== undefined && item.text !== "" && item.text !== item.parent.placeholderText)
                .map(item => item.textFormat === Text.PlainText ? item.text : "NOT PLAIN: " + item.text),
            photograph: (path, width, height) => {
                const size = [root.width, root.height]
                const resize = (across, down) => {
                    root.Window.window.width = root.width = across
                    root.Window.window.height = root.height = down
                    mouseMove(root, 1, 1)
                    wait(150)
                }
                resize(width, height)
                grabImage(root).save(path)
                resize(...size)
            }
        })

        name: "app"
        when: windowShown

        function test_obey() {
            for (let answer = {}; ; ) {
                command = null
                root.post("/next", answer, text => command = JSON.parse(text))
                while (command === null) wait(5)
                try {
                    answer = { value: actions[command.action](...command.args) }
                } catch (error) {
                    answer = { error: String(error) }
                }
            }
        }
    }
}
