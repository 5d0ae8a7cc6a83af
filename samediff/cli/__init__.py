"""The `samediff` command. Each subcommand is a module with `declare` and `execute`."""
