"""Logs as files: cutting and masking them, folding them again, and telling what they hold."""
