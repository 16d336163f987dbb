"""The command that evens a live topic out."""

import click

COMMANDS: list[click.Command] = []
