"""Reranking on Spark, with the same kernels and rules. Needs the extra `divsvc[spark]`, on executors too."""

from divsvc.spark.driver import register, rerank

__all__ = ["register", "rerank"]
