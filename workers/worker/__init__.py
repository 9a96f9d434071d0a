"""The worker role: it folds the logs, and carries out the commands."""
