"""Help for whoever writes procedures: warnings, and schemas for editors."""
