"""From stored facts and the time to a status, a cause and a reason. Nothing here does I/O."""
