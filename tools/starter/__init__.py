"""Preparation of the open sets that a starter may be trained on."""
