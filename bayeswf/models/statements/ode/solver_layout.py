"""The memory that `solver.py` hands to the compiled solver. Both sides take every position from here."""

from enum import IntEnum, auto


class Slot(IntEnum):
    """The solver's one argument is an array of these 64-bit numbers and addresses."""

    # Compiled functions of (time, state, arguments, result).
    RATES = 0  # of the whole solved vector
    JACOBIAN = auto()
    NEXT_MODES = auto()
    MAY_CHANGE = auto()
    DELAYS = auto()

    STATE_COUNT = auto()
    ARGUMENT_COUNT = auto()
    MODE_COUNT = auto()
    DIRECTION_COUNT = auto()
    SERIES_COUNT = auto()
    DRAW_COUNT = auto()
    HAS_EDGES = auto()  # 1 where a rate may be infinitely steep just past a switch

    TOLERANCE = auto()  # one number
    DEPTHS = auto()  # for each state, the share of its peak down to which its error stays relative
    DIRECTIONS = auto()  # the arguments by which the states are differentiated
    BOUNDS = auto()  # this and the next three are those of `Schedule`
    STARTS = auto()
    TIMES = auto()
    DOSES = auto()
    ARGUMENTS = auto()  # arguments by series by draws

    STATES = auto()  # the result: states by points by draws
    SLOPES = auto()  # the result: points by directions by states
    FAILURES = auto()  # one count, which the solver adds to

    WORK = auto()  # `ROWS` by the length of the solved vector
    JACOBIAN_SPACE = auto()  # states by states
    INVERSE_SPACE = auto()  # states by twice the states
    # What the compiled functions get as arguments: a series' own, its modes, the modes that follow those, and then the
    # upper corner of a box, as a time and a value for each state.
    INPUTS = auto()
    MODES = auto()  # where those two rows of modes start


SLOT_COUNT = len(Slot)


class AdjointSlot(IntEnum):
    """What the adjoint function reads. The last four are those of `Writer.scatter`, with an entry for each slope."""

    STATE_ADJOINTS = 0
    ARGUMENT_ADJOINTS = auto()
    COUNT = auto()
    ARGUMENTS = auto()
    STATES = auto()
    SLOPES = auto()


# The rows of `Slot.WORK`. A step's stages come first: FIRST holds the rates at its start, and LAST those at its end.
FIRST, LAST = 0, 6
STATE = 7  # where the step starts
NEXT = 8  # where it ends
ESTIMATE = 9  # of its error
SPARE = 10  # for what a step needs only for a moment
PEAK = 11  # each state's largest size so far
DEPTH = 12  # as `Slot.DEPTHS`, but 1 once a state has changed sign
UNIT = 13  # each state's rough size, or 0 while that is unknown
LEAVING, ARRIVING = 14, 15  # the slopes at the two ends of the cubic that spans a step
ROWS = 16  # in all

IN_FORCE, FOLLOWING = 0, 1  # the rows of `Slot.MODES`
NO_MODE = -1  # in force where the state has no history: at the start, and just after a dose
