"""The kinds of symptom that wrong values give."""

WRONG_VALUE = "wrong-value"  # its cause says whether the error is slight, or is a CorePrecision
NOT_FINITE, ZERO_SIGN = "not-finite", "zero-sign"
MASKED, IGNORED = "masked", "ignored"  # wrong beside a mask of -inf, or a NaN that does not count
OF_VALUES = (WRONG_VALUE, NOT_FINITE, ZERO_SIGN, MASKED, IGNORED)

NO_NUMBER = "no-number"  # the reference gives none either; its cause is the class to waive
PRECISION = "precision"  # its cause is the dtype that would explain it, or a CorePrecision
UNDERFLOW, CANCELLATION, LOST_DIGITS, TIE = "underflow", "cancellation", "lost-digits", "tie"
OF_ROUNDING = (UNDERFLOW, CANCELLATION, LOST_DIGITS, TIE, PRECISION)

APPROXIMATE = "approximate"  # wrong once approximate instructions have their error

FORGIVEN = (*OF_ROUNDING, NO_NUMBER, APPROXIMATE)  # they never fail a kernel

MISSING_ACQUIRE = "missing-acquire"  # a race, unless seeing a flag orders as acquiring it does

ORDER, BLOCK_ORDER = "order", "block-order"  # findings that only another schedule shows
