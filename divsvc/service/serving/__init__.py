"""Answering from memory: published lists and live requests."""
