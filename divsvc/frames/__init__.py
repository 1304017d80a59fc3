"""Reranking tables with no database: in memory here, and a batch at a time on Spark."""
