"""The `metercast` command."""
