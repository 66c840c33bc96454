"""Getting a source's bytes: the client behind `run.http`, downloads and paging."""
