.pragma library

/** Shows the characters that would hide or reorder text, so that nobody's words can pass for others. */
function visible(text) {
    return String(text).replace(/[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069\u2028\u2029]/g,
                                c => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"))
}

/** Any value, exactly, on one line. */
function line(value) {
    return visible(typeof value === "string" ? value : JSON.stringify(value)).replace(/\n/g, "\\n")
}

/** A message that was worded for a terminal. */
function prose(text) {
    return visible(text).replace(/`([^`]*)`/g, "“$1”")
}

/** Words for a `Party`. Only the owner's name for it stands alone. */
function party(given) {
    if (!given) return ""
    if (given.namedBy === "owner") return given.name
    if (given.namedBy === "operator") return given.name + ", named by an operator"
    return (given.namedBy === "itself" ? "calls itself “" + given.name + "” " : "") + brief(given.address)
}

/** Shortens the addresses in a text. Not for terms, which are shown whole. */
function brief(text) {
    return line(text ?? "").replace(/\b(logos1\w{6})\w{46}(\w{6})\b/g, "$1…$2").replace(/\b(Public\/\w{6}|0x\w{6})\w{20,}(\w{6})\b/g, "$1…$2")
}

function network(name) {
    return name === "local" ? "Local network, play money" : "Logos network"
}

function bytes(size) {
    const power = Math.min(4, Math.floor(Math.log2(Math.max(1, size)) / 10))
    return power === 0 ? size + " B" : (size / Math.pow(1024, power)).toFixed(1) + " " + " KMGT"[power] + "iB"
}

function span(ms) {
    const seconds = Math.max(0, Math.round(ms / 1000))
    if (seconds < 120) return seconds + " s"
    if (seconds < 7200) return Math.round(seconds / 60) + " min"
    return seconds < 172800 ? Math.round(seconds / 3600) + " h" : Math.round(seconds / 86400) + " days"
}

function time(iso) {
    const date = new Date(iso)
    return Qt.formatDateTime(date, date.toDateString() === new Date().toDateString() ? "hh:mm" : "d MMM hh:mm")
}

function count(number, noun) {
    return number + " " + noun + (number === 1 ? "" : "s")
}

function progress(step) {
    return line(step.stage) + (step.total ? " " + Math.floor(100 * step.done / step.total) + "%" : "…")
}

function path(fileUrl) {
    return decodeURIComponent(String(fileUrl).replace(/^file:\/\//, ""))
}
