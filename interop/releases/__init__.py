"""Tests in which graft takes turns with other releases of Lance, which run apart, under make interop-releases."""
