"""Streams: which there are, and readings over HTTP."""
