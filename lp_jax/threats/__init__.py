"""Threats, splits, the budget check and metrics: the only code that reads true test labels."""
