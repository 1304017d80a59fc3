"""Splits, and measuring what lists gain and cost."""
