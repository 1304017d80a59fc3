"""Reranking on arrays, with no database."""
