"""Text and numbers to instants and periods; calendars."""
