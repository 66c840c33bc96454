"""The HTTP face: routes that call the library and add nothing to its verdicts."""
