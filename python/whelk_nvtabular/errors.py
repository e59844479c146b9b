"""The two reasons for having no plan."""


class UnsupportedError(Exception):
    """The workflow may be sound, and NVTabular itself may run it."""


class DamagedError(Exception):
    """Nothing could run it."""
