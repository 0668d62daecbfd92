import QtQuick
import "Format.js" as Format

// What the screens know of one agent, and their way to ask it. Choosing another agent makes a new one.
Item {
    id: link

    required property Bridge bridge
    required property string address

    property var status: null
    /** null until the agent has answered. */
    property var approvals: null
    property string problem: ""
    property bool refreshing: false
    /** An approver who is not the owner can only list, approve and deny. */
    readonly property bool isApprover: status?.role === "approver"
    readonly property bool isOwned: status !== null && !isApprover
    /** The form that is open, if any. */
    property var form: null
    property int _opened: 0

    /** The screen in front should read its lists again. */
    signal stale()
    signal noticed(var notice)
    signal told(string text, bool good)
    /** A button that saves or stores a file was pressed. */
    signal transferring(var button)

    /** `onResult` is for success. A failure goes to `listeners.failure`, or else to the person. */
    function run(skill, params, onResult, listeners) {
        const { progress, chunk, failure } = listeners ?? {}
        bridge.run(skill, Object.assign({ agent: address }, params), {
            progress: step => link && progress && progress(step),
            chunk: part => link && chunk && chunk(part),
            reply: reply => {
                if (!link) return
                if (reply.ok) onResult(reply.result)
                else if (failure) failure(reply.error, reply.code)
                else told(reply.error, false)
            }
        })
    }

    function ask(skill, params, onResult, listeners) {
        run("call", { skill, params }, onResult, listeners)
    }

    /** For a screen's lists. The banner reports a failure, once for all. */
    function read(skill, params, onResult) {
        ask(skill, params, onResult, { failure: complain })
    }

    function complain(error, code) {
        problem = code === "timeout" ? "The agent does not answer. Check that it is running." : error
    }

    function open(next) {
        _opened++
        form = null
        form = next
    }

    /** Carries out a `Step`. Its answer never takes the place of a form that the person has opened since. */
    function act(step, fields, onFailure) {
        const opened = _opened
        run("act", { action: step.action, given: step.given, fields }, outcome => {
            if (opened === _opened) open(outcome.form ?? null)
            else if (outcome.form && fields) told(outcome.form.title + ": the agent has answered.", true)
            if (outcome.said) told(outcome.said, true)
            if (outcome.said || fields) refresh()
        }, { failure: error => onFailure && opened === _opened ? onFailure(error) : told(error, false) })
    }

    /** `report` gets a line of progress, and an empty one at the end. */
    function put(fileUrl, report, onStored) {
        report("Sending…")
        run("put", { path: Format.path(fileUrl) }, file => {
            report("")
            onStored(file)
        }, {
            progress: step => report(Format.progress(step)),
            failure: error => {
                report("")
                told(error, false)
            }
        })
    }

    function refresh() {
        refreshing = true
        ask("meta.status", {}, result => {
            refreshing = false
            problem = ""
            status = result
            stale()
        }, {
            failure: (error, code) => {
                refreshing = false
                complain(error, code)
            }
        })
        run("requests", {}, result => approvals = result, { failure: () => {} })
    }

    function hear(notice) {
        const others = id => (approvals ?? []).filter(approval => approval.approval_id !== id)
        if (notice.kind === "approval_ended" && approvals) approvals = others(notice.data.approval_id)
        if (notice.kind === "approval_held" && approvals) {
            const id = notice.data.approval_id
            run("requests", { id }, found => approvals = others(id).concat(found), { failure: () => {} })
        }
        noticed(notice)
        if (!soon.running) soon.start()
    }

    Component.onCompleted: Qt.callLater(refresh)

    // The public network allows few messages, so notices share one refresh.
    Timer { id: soon; interval: link.bridge.network === "local" ? 100 : 10000; onTriggered: link.refresh() }
    Timer { interval: 60000; running: link.problem !== "" && !link.refreshing; onTriggered: link.refresh() }
}
