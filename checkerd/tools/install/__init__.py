"""`checker install` and `checker uninstall`: the host's set-up around an installed package."""
