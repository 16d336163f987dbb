"""The placement rules, and the parts of a record that they read."""
