"""Engines: each takes a discrete problem in normal form, and returns a soft classifier and a plan of attack."""
