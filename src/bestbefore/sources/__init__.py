"""The kinds of source that a configuration file can name without any code."""
