"""Loading data, and making feature sets and pools from it."""
