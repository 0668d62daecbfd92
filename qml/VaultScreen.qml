import QtQuick
import QtQuick.Dialogs
import QtQuick.Layouts
import "Format.js" as Format

// Adds the system's file dialogs to the vault's view.
ColumnLayout {
    id: screen

    required property AgentLink link
    property string transfer: ""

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
            link.refresh()
        })
    }

    spacing: 0

    FileDialog { id: source; objectName: "upload"; title: "Store a file"; onAccepted: screen.store(selectedFile) }
    FileDialog {
        id: target
        property string address
        objectName: "download"
        title: "Save as"
        fileMode: FileDialog.SaveFile
        onAccepted: screen.save(address, selectedFile)
    }

    Banner { text: screen.transfer }
    ViewScreen {
        Layout.fillWidth: true
        Layout.fillHeight: true
        link: screen.link
        parts: ({ vault: "Vault" })
        onPressed: button => {
            if (screen.transfer !== "") return screen.link.told("Wait until the file that is on its way has arrived.", false)
            if (button.upload) return source.open()
            target.address = button.save
            target.open()
        }
    }
}
