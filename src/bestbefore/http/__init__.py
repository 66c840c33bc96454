"""The client behind `run.http`."""
