"""Splits, threat models and the protocol: the only code that reads true test labels."""
