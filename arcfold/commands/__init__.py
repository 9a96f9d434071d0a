"""One module for each command. `arcfold.cli.COMMANDS` lists them."""
