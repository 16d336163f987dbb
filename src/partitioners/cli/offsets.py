"""The commands on offsets."""

import click

COMMANDS: list[click.Command] = []
