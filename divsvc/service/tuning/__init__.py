"""Choosing a method and a setting, and reporting on the choice."""
