"""The forecasters' networks."""
