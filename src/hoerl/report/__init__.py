"""Descriptions of a fitted model for people to read."""
