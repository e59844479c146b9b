"""The numbers that the server and a worker share. backends/python/host has their C side."""

# What the server leaves open.
LINE_FILES = (3, 4)
PROBE_FILES = (5, 6)
DOOR_FILE = 7
LIFELINE_FILE = 8

# Kinds of message.
(
    DONE,
    FAILED,
    IMPORT,
    COMPLETE_CONFIG,
    INITIALIZE,
    EXECUTE,
    IS_READY,
    FINALIZE,
    LOG,
    SEND,
    ABANDON,
    IS_CANCELLED,
    CALL,
    CALL_NEXT,
    CALL_CANCEL,
    CALL_DROP,
    LOAD_MODEL,
    UNLOAD_MODEL,
    IS_MODEL_READY,
    FAMILY_NEW,
    FAMILY_DELETE,
    METRIC_NEW,
    METRIC_DELETE,
    METRIC_USE,
) = range(24)

# Flags of a record. A sequence's flags, which are 1 and 2, travel as they are.
SEQUENCE_FLAGS = 3
HAS_RESPONSE = 1 << 2
IS_FINAL = 1 << 3
RESCHEDULE = 1 << 4
STREAMS = 1 << 5
YES = 1 << 6
