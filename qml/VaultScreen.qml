import QtQuick
import QtQuick.Dialogs
import "Format.js" as Format

Sheet {
    id: screen

    required property AgentLink link
    property var files: null
    property int total: 0
    property string next: ""
    property string transfer: ""

    function load(cursor) {
        link.read("storage.list", { limit: 50, cursor }, result => {
            files = (cursor ? files : []).concat(result.objects)
            total = result.total
            next = result.next_cursor ?? ""
        })
    }

    function save(address, fileUrl) {
        const finish = (text, good) => {
            transfer = ""
            link.told(text, good)
        }
        transfer = "Fetching…"
        link.run("get", { address, path: Format.path(fileUrl) }, file => finish("Saved " + file.path, true), {
            progress: step => transfer = Format.progress(step),
            failure: error => finish(error, false)
        })
    }

    function store(fileUrl) {
        link.put(fileUrl, line => transfer = line, file => {
            link.told("Stored " + file.label + ".", true)
            load()
        })
    }

    Connections {
        target: screen.link
        function onStale() { if (screen.visible) screen.load() }
    }
    FileDialog { id: source; objectName: "upload"; title: "Store a file"; onAccepted: screen.store(selectedFile) }
    FileDialog {
        id: target
        property string address
        objectName: "download"
        title: "Save the file"
        fileMode: FileDialog.SaveFile
        onAccepted: screen.save(address, selectedFile)
    }

    Card {
        Entry {
            title: screen.files ? Format.count(screen.total, "file") : "Vault"
            detail: screen.transfer || "Encrypted before they leave this device."
            Push { primary: true; text: "Add a file"; enabled: screen.transfer === ""; onClicked: source.open() }
        }
    }
    Card {
        Absence { list: screen.files; offline: screen.link.problem !== ""; empty: "The vault is empty." }
        Repeater {
            model: screen.files
            Entry {
                title: Format.line(modelData.label)
                detail: Format.bytes(modelData.size) + " · " + Format.time(modelData.stored_at) + (modelData.from ? " · from " + Format.brief(modelData.from) : "")
                Push {
                    text: "Save"
                    enabled: screen.transfer === ""
                    onClicked: {
                        target.address = modelData.address
                        target.open()
                    }
                }
            }
        }
        Push { visible: screen.next !== ""; flat: true; text: "Show more"; onClicked: screen.load(screen.next) }
    }
}
