"""Takes tasks from request to outcome. The daemon and `checker run` each have one runner."""
