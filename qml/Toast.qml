import QtQuick
import "Format.js" as Format
import "Theme.js" as Theme

// Good news fades. A failure stays until it is clicked away or replaced.
Rectangle {
    id: toast

    property bool good: true
    property bool takesEscape: true

    function show(text, isGood) {
        words.text = Format.prose(text)
        good = isGood
        visible = true
        fade.restart()
    }

    visible: false
    anchors { horizontalCenter: parent.horizontalCenter; bottom: parent.bottom; bottomMargin: 72 }
    width: Math.min(words.implicitWidth + 2 * Theme.large, parent.width - 2 * Theme.large, 560)
    height: words.height + 2 * Theme.medium
    radius: Theme.radius
    color: Theme.surface
    border.color: good ? Theme.success : Theme.error
    Accessible.role: Accessible.AlertMessage
    Accessible.name: words.text

    Words { id: words; x: Theme.large; y: Theme.medium; width: toast.width - 2 * Theme.large }
    MouseArea { anchors.fill: parent; onClicked: toast.visible = false }
    Shortcut { sequence: "Esc"; enabled: toast.visible && toast.takesEscape; onActivated: toast.visible = false }
    Timer { id: fade; interval: 4000; onTriggered: toast.visible = !toast.good }
}
