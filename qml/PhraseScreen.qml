import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

Sheet {
    id: screen

    required property string phrase

    signal done()

    centred: true
    widest: 520

    Words { size: Theme.titleText; strong: true; text: "Write these down" }
    Words { quiet: true; text: "These 24 words restore your key on any device. Whoever has them owns your agents, so keep them on paper." }
    Card {
        GridLayout {
            flow: GridLayout.TopToBottom
            rows: screen.narrow ? 12 : 8
            rowSpacing: Theme.small

            Repeater {
                model: screen.phrase.split(" ")
                RowLayout {
                    Layout.preferredWidth: 100
                    spacing: Theme.small
                    Words { Layout.fillWidth: false; Layout.preferredWidth: 22; horizontalAlignment: Text.AlignRight; quiet: true; text: index + 1 }
                    Words { text: modelData }
                }
            }
        }
    }
    Push { Layout.fillWidth: true; primary: true; text: "I have written them down"; onClicked: screen.done() }
}
