"""Which machines tell a reader little."""

from specs.capacity.phases import WARNINGS
from specs.runner.phases import MARKS, MARKS_AUDIT
from specs.runner_set.phases import ANCHOR
from specs.scale_set.phases import BUDGET
from specs.status.phases import LISTENER_STATUS, REPLICAS, RUNNER_SET_STATUS, RUNNER_STATUS, SET_STATUS

# These only write down what other machines have decided.
PUBLISHERS = frozenset({SET_STATUS, LISTENER_STATUS, RUNNER_SET_STATUS, RUNNER_STATUS, REPLICAS, MARKS})
# Jobs run whether or not their calls succeed.
OPTIONAL = frozenset({MARKS, MARKS_AUDIT, BUDGET, ANCHOR, WARNINGS})
# No other machine moves because a call of theirs has worked.
BOOKKEEPERS = (PUBLISHERS | OPTIONAL) - {WARNINGS}
