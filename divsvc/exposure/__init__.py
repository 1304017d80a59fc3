"""Limits on how often items are shown across all users: prices first, then a repair. It knows no database.

`allocation.allocate` is the way in, and `sources.Source` is what a door supplies.
"""
