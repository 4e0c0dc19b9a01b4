"""The runtime's logger, which is MLServer's own."""

import logging

LOG = logging.getLogger("mlserver")
