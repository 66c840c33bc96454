"""Made-up iCalendar files."""


def event(*lines, summary="Jobs"):
    named = [f"SUMMARY:{summary}"] if summary else []
    return "\r\n".join(["BEGIN:VEVENT", *named, *lines, "END:VEVENT"])


def ics(*components):
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *components, "END:VCALENDAR", ""])


def noons(*days):
    """A calendar with an event at 12:00 UTC on each of these days of May 2026."""
    return ics(*(event(f"DTSTART:202605{day:02}T120000Z") for day in days))
