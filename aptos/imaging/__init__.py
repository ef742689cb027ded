"""Decoding, finding the retina, judging quality, normalizing and the crop cache."""
