"""Host side: sweeps, stored results, poison files and reports."""
