import QtQuick
import "Theme.js" as Theme

Rectangle {
    id: app

    /** A new key's recovery phrase, until the person has written it down. */
    property string phrase: ""

    implicitWidth: 1000
    implicitHeight: 680
    color: Theme.background

    Bridge {
        id: line
        onTokenChanged: if (token === "") app.phrase = ""
    }
    HoverHandler { onPointChanged: line.notePresence() }

    // Locking destroys the screens, and with them all that they showed.
    Loader {
        anchors.fill: parent
        focus: true
        sourceComponent: line.stage !== "unlocked" ? unlock : app.phrase !== "" ? words : workspace
    }
    Component { id: unlock; UnlockScreen { bridge: line; onCreated: phrase => app.phrase = phrase } }
    Component { id: words; PhraseScreen { phrase: app.phrase; onDone: app.phrase = "" } }
    Component { id: workspace; Workspace { bridge: line } }
}
