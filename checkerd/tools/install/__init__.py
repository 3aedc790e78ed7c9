"""Sets the host up around an installed package, and undoes that: `checker install` and `checker uninstall`."""
