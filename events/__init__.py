"""What can happen and what can be asked for, its versioned encoding, and the log that holds it."""
