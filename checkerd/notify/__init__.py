"""Tells people and other systems how runs went. One module per service."""
