from arcfold.roles import role_command

command = role_command(
    "watch", "Record what Kubernetes reports in each scale set's log. One watcher is active; others stand by."
)
