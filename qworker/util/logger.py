"""The logger through which qworker tells an application of trouble."""

import logging


def own_logger() -> logging.Logger:
    logger = logging.getLogger("qworker")
    # By default, `dictConfig` disables every logger that it does not name.
    logger.disabled = False
    return logger
