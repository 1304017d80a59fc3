"""Making runs, publishing them, and looking into them."""
