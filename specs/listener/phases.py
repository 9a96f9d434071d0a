"""The names of this folder's machines and of their phases. Logs and metrics hold them."""

from enum import StrEnum

LISTENER = "AutoscalingListener"
SESSION = "AutoscalingListener.session"


class SessionPhase(StrEnum):
    UNDECIDED = "Undecided"
    OPENING = "Opening"
    LISTENING = "Listening"
    INTERRUPTED = "Interrupted"
    FAILING = "Failing"
    CONFLICTED = "Conflicted"
    CLOSING = "Closing"
    CLOSED = "Closed"
