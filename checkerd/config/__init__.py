"""checkerd.yaml."""
