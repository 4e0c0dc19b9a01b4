"""After the alarm: cause, place, harm and the report."""
