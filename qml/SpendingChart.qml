import QtQuick
import QtQuick.Layouts
import "Format.js" as Format
import "Theme.js" as Theme

RowLayout {
    id: chart

    required property var transactions
    required property int days
    readonly property var spends: transactions.filter(entry => entry.direction === "out" && entry.state === "executed")
    readonly property var bars: Array.from({ length: days }, (_, index) => {
        const date = new Date()
        date.setDate(date.getDate() - (days - 1 - index))
        const onDay = spends.filter(entry => new Date(entry.time).toDateString() === date.toDateString())
        return { date, total: onDay.reduce((sum, entry) => sum + Number(entry.amount), 0) }
    })
    readonly property real highest: Math.max(1, ...bars.map(bar => bar.total))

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
                text: modelData.total === 0 ? "" : modelData.total < 1e4 ? Format.amount(modelData.total) : modelData.total.toExponential(1).replace("+", "")
            }
            Rectangle {
                Layout.fillWidth: true
                implicitHeight: Math.max(2, 80 * modelData.total / chart.highest)
                radius: 2
                color: modelData.total > 0 ? Theme.primary : Theme.border
            }
            Words {
                quiet: true
                size: Theme.smallText
                wrapMode: Text.NoWrap
                horizontalAlignment: Text.AlignHCenter
                text: Qt.formatDate(modelData.date, chart.days > 7 ? "d" : "ddd")
            }
        }
    }
}
