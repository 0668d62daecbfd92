import QtQuick
import QtQuick.Dialogs
import "Format.js" as Format

// Asks where a file comes from or goes, and shows how far it has got.
Banner {
    id: transfers

    required property AgentLink link
    property var saving: null

    function save(fileUrl) {
        const finish = (said, good) => {
            text = ""
            link.told(said, good)
        }
        text = "Fetching…"
        link.run(saving.skill, Object.assign({ path: Format.path(fileUrl) }, saving.params), file => finish("Saved " + file.path, true), {
            progress: step => text = Format.progress(step),
            failure: error => finish(error, false)
        })
    }

    function store(fileUrl) {
        link.put(fileUrl, line => text = line, file => {
            link.told("Stored " + file.label + ".", true)
            link.refresh()
        })
    }

    Connections {
        target: transfers.link
        function onTransferring(button) {
            if (transfers.text !== "") return transfers.link.told("Wait until the file that is on its way has arrived.", false)
            transfers.saving = button.save ?? null
            if (button.save) destination.open()
            else source.open()
        }
    }
    FileDialog { id: source; objectName: "upload"; title: "Store a file"; onAccepted: transfers.store(selectedFile) }
    FileDialog { id: destination; objectName: "download"; title: "Save as"; fileMode: FileDialog.SaveFile; onAccepted: transfers.save(selectedFile) }
}
