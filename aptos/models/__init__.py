"""Backbones and their weights, the head and the losses."""
