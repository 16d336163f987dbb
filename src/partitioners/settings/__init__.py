"""Parses and checks settings. It knows no strategy."""
