from arcfold.roles import role_command

command = role_command(
    "listen",
    "Hold the message sessions with GitHub, and record their messages. Listeners share the sessions.",
)
