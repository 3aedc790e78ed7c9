"""Joins this node to others through PostgreSQL, and trusts no row there further than an operator."""
