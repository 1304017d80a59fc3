"""Users' own SQL and tables."""
