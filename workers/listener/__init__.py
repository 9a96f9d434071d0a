"""The listener role: it holds the sessions, and copies GitHub's messages into each set's log."""
