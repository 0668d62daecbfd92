import QtQuick

// The line to the owner role of the local `agent` module. Keys and protocol stay there; this holds only the token.
Item {
    id: bridge

    /** connecting, new, locked or unlocked */
    property string stage: "connecting"
    property string problem: ""
    property string address: ""
    property string network: ""
    /** False if the host's environment has chosen the network. */
    property bool asksNetwork: false
    property string token: ""

    /** A call failed in a way that a missing module could explain. */
    signal unreachable()

    readonly property string _loadAdvice: "Load it from Basecamp’s list of modules, or install it again."
    property var _calls: ({})
    property var _early: []
    property int _beginning: 0
    property int _after: 0
    property bool _polling: false
    property bool _pollAgain: false
    property bool _subscribed: false
    property double _renewedAt: 0

    function request(method, args, done) {
        logos.callModuleAsync("agent", "ownerJson", [method, JSON.stringify(args)], text => {
            // The host wraps our JSON text in JSON of its own, and reports its own failures as an object.
            const outer = JSON.parse(text)
            const reply = typeof outer === "string" ? JSON.parse(outer)
                        : { ok: false, code: "unavailable", error: "The agent module does not answer (" + outer?.error + "). " + _loadAdvice }
            if (reply.code === "locked" && args.token === token && token !== "") _forget()
            done(reply)
        })
    }

    /** `method` is create or unlock. */
    function enter(method, args, done) {
        request(method, args, reply => {
            // On a slow machine the key is still being made. An unlock waits for it, and gives its phrase.
            if (method === "create" && reply.code === "timeout") return enter("unlock", { passphrase: args.passphrase }, done)
            if (method === "create" && reply.code === "conflict") stage = "locked"
            done(reply)
            if (!reply.ok) return
            token = reply.result.token
            address = reply.result.address
            network = reply.result.network
            _renewedAt = Date.now()
            stage = "unlocked"
        })
    }

    function lock() {
        request("lock", { token }, () => {})
        _forget()
    }

    function changeNetwork(choice, onFailure) {
        request("change_network", Object.assign({ token }, choice), reply => reply.ok ? _forget() : onFailure(reply.error))
    }

    /** The token lasts while the person is there. */
    function notePresence() {
        if (token === "" || Date.now() - _renewedAt < 30000) return
        _renewedAt = Date.now()
        request("renew", { token }, () => {})
    }

    /** Runs a `device.*` skill. `listeners` may have `reply`, `progress` and `chunk`. */
    function run(skill, params, listeners) {
        const used = token
        _beginning++
        request("begin", { token, skill: "device." + skill, params }, reply => {
            _beginning--
            if (used !== token) return
            if (reply.ok) _calls[reply.result.id] = listeners
            else listeners.reply(reply)
            _early.splice(0).forEach(_dispatch)
        })
    }

    function _dispatch(event) {
        const listeners = _calls[event.id]
        if (!listeners) {
            // A poll can overtake the answer that names the call.
            if (_beginning > 0) _early.push(event)
            return
        }
        if (event.reply) delete _calls[event.id]
        if (["unavailable", "timeout"].includes(event.reply?.code)) unreachable()
        for (const kind of ["progress", "chunk", "reply"]) {
            if (event[kind] !== undefined && listeners[kind]) listeners[kind](event[kind])
        }
    }

    function _poll() {
        _pollAgain = _polling
        if (_polling || token === "") return
        const used = token
        _polling = true
        request("poll", { token, after: _after }, reply => {
            _polling = false
            if (used === token) {
                problem = reply.ok ? "" : reply.error
                for (const event of reply.ok ? reply.result.events : []) {
                    _after = event.number
                    _dispatch(event)
                }
            }
            if (_pollAgain) _poll()
        })
    }

    function _forget() {
        token = ""
        _calls = {}
        _early = []
        _after = 0
        stage = "locked"
    }

    function _connect() {
        request("state", {}, reply => {
            problem = reply.ok ? "" : reply.error
            if (!reply.ok) return retry.start()
            _subscribed = logos.onModuleEvent("agent", "owner_changed")
            asksNetwork = reply.result.asks_network
            stage = reply.result.stage
        })
    }

    Component.onCompleted: _connect()

    Connections {
        target: logos
        function onModuleEventReceived(module, event) {
            if (module === "agent" && event === "owner_changed") bridge._poll()
        }
    }
    // Older hosts fail calls at once while the module starts.
    Timer { id: retry; interval: 1000; onTriggered: bridge._connect() }
    // Events are lost when the module restarts.
    Timer { interval: bridge._subscribed ? 5000 : 500; repeat: true; running: bridge.token !== ""; onTriggered: bridge._poll() }
}
