"""From a request and some pools to lists: the path that every door takes. It knows no database."""
