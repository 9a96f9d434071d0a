"""The names of this folder's machines and of their phases. Logs and metrics hold them."""

from enum import StrEnum

LISTENER = "AutoscalingListener"
SESSION = "AutoscalingListener.session"
POLLER = "Poller"


class SessionPhase(StrEnum):
    UNDECIDED = "Undecided"
    OPENING = "Opening"
    LISTENING = "Listening"
    INTERRUPTED = "Interrupted"
    FAILING = "Failing"
    CONFLICTED = "Conflicted"
    CLOSING = "Closing"
    CLOSED = "Closed"


class PollerPhase(StrEnum):
    """No log holds these: the poller runs in a listener process, outside the fold."""

    CLOSED = "Closed"
    RESUMING = "Resuming"
    DISCARDING = "Discarding"
    NOT_RESUMED = "NotResumed"
    CREATING = "Creating"
    OPEN = "Open"
    SETTLING = "Settling"
    LISTING_OFFERS = "ListingOffers"
    ACQUIRING = "Acquiring"
    ACKNOWLEDGING = "Acknowledging"
    POLLING = "Polling"
    FAILED = "Failed"
    REPLACING = "Replacing"
    CLOSING = "Closing"
    DROPPING = "Dropping"
    DONE = "Done"
