"""Formatting, static analysis and the layering rule, for `tools/lint`."""
