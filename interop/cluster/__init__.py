"""Tests on a real Ray cluster, which run apart from the others, under python -m bench.cluster."""
