"""Gathers the facts about this node's jobs, and has them judged."""
