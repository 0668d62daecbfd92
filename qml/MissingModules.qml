import QtQuick

// Names the modules that Basecamp has not loaded, and goes away by itself once they are.
Banner {
    id: banner

    required property Bridge bridge
    property var missing: []
    property bool checking: false
    /** Much works without files, so the person may put that warning away until a call fails. */
    property bool dismissed: false
    readonly property bool lacksMessaging: missing.includes("delivery_module")

    function check() {
        if (checking) return
        checking = true
        bridge.run("missing_modules", {}, {
            reply: reply => {
                if (!banner) return
                checking = false
                if (reply.ok) missing = reply.result
            }
        })
    }

    function advice() {
        const them = missing.length > 1 ? "them" : "it"
        return (lacksMessaging ? "This app cannot reach your agent" : "This app cannot send or fetch files")
            + " until Basecamp has loaded " + missing.join(" and ") + ". Load " + them + " from Basecamp’s list of modules."
            + " If you do not see " + them + " there, install " + them + " with the Package Manager first."
    }

    text: lacksMessaging || (missing.length > 0 && !dismissed) ? advice() : ""
    Component.onCompleted: check()

    Push { visible: !banner.lacksMessaging; text: "Not now"; onClicked: banner.dismissed = true }

    Connections {
        target: banner.bridge
        function onUnreachable() {
            banner.dismissed = false
            banner.check()
        }
    }
    Timer { interval: 1000; running: banner.text !== "" && !banner.checking; onTriggered: banner.check() }
}
