import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

// Draws a `Form` of screens/shapes.ts over the screen. Each form gets a new one of these.
Rectangle {
    id: dialog

    required property AgentLink link
    required property var form
    readonly property var fields: form.fields ?? []
    readonly property bool narrow: width < 560
    property bool busy: false
    property string problem: ""

    function submit() {
        if (busy || settling.running || !form.submit) return
        busy = true
        problem = ""
        const filled = fields.map((field, place) => Object.assign({}, field, { value: inputs.itemAt(place).value }))
        link.act(form.submit, filled, error => {
            busy = false
            problem = error
        })
    }

    color: Theme.scrim
    Accessible.role: Accessible.Dialog
    Accessible.name: form.title
    Component.onCompleted: Qt.callLater(() => {
        if (!dialog) return
        leave.forceActiveFocus()
        inputs.itemAt(0)?.take()
    })

    // A double click that opens a question must not also answer it.
    Timer { id: settling; interval: 500; running: dialog.fields.length === 0 }
    MouseArea { anchors.fill: parent; onWheel: wheel => wheel.accepted = true }
    Shortcut { sequence: "Esc"; onActivated: dialog.link.open(null) }

    Rectangle {
        anchors.centerIn: parent
        width: Math.min(560, parent.width - 2 * Theme.medium)
        height: Math.min(body.contentHeight + foot.implicitHeight + Theme.xlarge, parent.height - 2 * Theme.medium)
        radius: Theme.radius
        color: Theme.raised
        border.color: Theme.border

        Sheet {
            id: body
            anchors { left: parent.left; right: parent.right; top: parent.top; bottom: foot.top }
            margin: Theme.xlarge

            Words { size: Theme.headingText; strong: true; text: dialog.form.title }
            PartyName { party: dialog.form.party ?? null; room: body.width - 2 * Theme.xlarge }
            Words { visible: text !== ""; quiet: true; text: Format.prose(dialog.form.note ?? "") }
            Repeater {
                model: dialog.form.lines
                Term { stacked: dialog.narrow; name: modelData.name; value: modelData.value }
            }
            Repeater {
                model: dialog.form.buttons?.length ?? 0
                Push { small: true; text: dialog.form.buttons?.[index]?.label ?? ""; onClicked: dialog.link.transferring(dialog.form.buttons[index]) }
            }
            Repeater {
                id: inputs
                model: dialog.fields.length
                FormField {
                    required property int index
                    field: dialog.fields[index]
                    marksOptional: dialog.fields.length > 1
                    onValueChanged: {
                        dialog.problem = ""
                        dialog.link.bridge.notePresence()
                    }
                    onAccepted: dialog.submit()
                }
            }
        }
        ColumnLayout {
            id: foot
            anchors { left: parent.left; right: parent.right; bottom: parent.bottom; margins: Theme.xlarge }
            spacing: Theme.medium

            Words { visible: text !== ""; color: Theme.error; text: Format.prose(dialog.problem); maximumLineCount: 10; elide: Text.ElideRight }
            Words { visible: dialog.busy; quiet: true; size: Theme.smallText; text: "The agent is at it. It goes on if you close this." }
            RowLayout {
                Layout.alignment: Qt.AlignRight
                spacing: Theme.small
                Push { id: leave; flat: !!dialog.form.submit; text: dialog.form.submit && !dialog.busy ? "Cancel" : "Close"; onClicked: dialog.link.open(null) }
                Push {
                    visible: !!dialog.form.submit
                    primary: true
                    enabled: !dialog.busy && !settling.running
                    text: dialog.form.submit?.label ?? ""
                    onClicked: dialog.submit()
                }
            }
        }
    }
}
