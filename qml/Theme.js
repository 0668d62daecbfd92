.pragma library

// Basecamp's design values, with a lighter red and a softer green for text. Its Logos.Theme needs a newer Qt than some hosts have.
const background = "#171717"
const raised = "#262626"
const sunken = "#1C1C1C"
const surface = "#343434"
const border = "#434343"
const text = "#FFFFFF"
const secondary = "#A4A4A4"
const faint = "#808080"
const primary = "#ED7B58"
const primaryHover = "#F55702"
const success = "#6FD68A"
const error = "#FF6B78"
const warning = "#FEBC2E"
const primaryWash = "#4A2C22"
const warningWash = "#3A2F14"
const record = "#8FB8DE"
const scrim = "#CC0D0D0D"

/** The colour of a `Tone`. */
function tint(tone) {
    return { good: success, waiting: warning, bad: error, quiet: secondary }[tone] ?? text
}

const tiny = 4
const small = 8
const medium = 12
const large = 16
const xlarge = 20
const xxlarge = 40
const radius = 8

const family = "Public Sans"
const smallText = 12
const bodyText = 14
const headingText = 18
const figureText = 26
const titleText = 30
