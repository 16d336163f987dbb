"""The commands on parked."""

import click

COMMANDS: list[click.Command] = []
