from arcfold.roles import role_command

command = role_command(
    "work",
    "Run the phase machines on each scale set's log, and carry out their commands. Workers share the sets.",
)
