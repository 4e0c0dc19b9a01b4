"""Why an alarm came, and so whether it is a fault."""
