"""A file for each subcommand: its flags, its call into `commands/`, and its output."""
