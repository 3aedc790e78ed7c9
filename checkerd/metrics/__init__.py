"""The figures kept for each procedure, and the textfiles that Prometheus reads them from."""
