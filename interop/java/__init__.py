"""Tests against Paimon's Java library, which run apart, under make interop-java."""
