"""The `checker` program: carries out a parsed request and presents the answer."""
