"""The one reading of an id, of a cell of labels and of a score, whichever door they come through."""
