import QtQuick
import QtQuick.Layouts
import "Theme.js" as Theme

RowLayout {
    id: chart

    required property var bars

    spacing: Theme.tiny

    Repeater {
        model: chart.bars
        ColumnLayout {
            Layout.preferredWidth: 10
            Layout.alignment: Qt.AlignBottom
            spacing: Theme.tiny

            Words {
                size: Theme.smallText
                wrapMode: Text.NoWrap
                horizontalAlignment: Text.AlignHCenter
                text: modelData.text
            }
            Rectangle {
                Layout.fillWidth: true
                implicitHeight: Math.max(2, 56 * modelData.share)
                radius: 2
                color: modelData.share > 0 ? Theme.primary : Theme.border
            }
            Words {
                quiet: true
                size: Theme.smallText
                wrapMode: Text.NoWrap
                horizontalAlignment: Text.AlignHCenter
                text: Qt.formatDate(new Date(modelData.day), chart.bars.length > 7 ? "d" : "ddd")
            }
        }
    }
}
