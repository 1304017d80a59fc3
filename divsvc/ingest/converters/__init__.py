"""Turning Arrow columns into ids, numbers, times, text, labels and vectors, by the readings in `divsvc.values`."""
