"""What one HTTP request may ask for, so that it can't stall the others. docs/serving.md lists these."""

BODY_BYTES = 2**20
POOL_SIZE = 5_000
K = 200
RULES = 32
LISTED_VALUES = 10_000  # in any other list, and pairs of a user and an item in one exclusion
NAME_CHARACTERS = 1_000
SHOWN_WORK = 30_000_000  # candidates and shown items, times k and the shown and recent items
RULE_WORK = 200_000  # candidates times k times the rules that can send a list to the solver
SOLVER_WORK = 0.25  # for each run of CP-SAT, in the units of `divsvc.limits.SOLVER_WORK`
REQUEST_SECONDS = 10  # after which a request evaluates no expression, and starts no run of the solver
SOLVER_VARIABLES = 20_000
THREADS = 8  # in each worker, for the requests that may be slow
LOADING_THREADS = 2  # for quick requests that need something loaded first
WAITING_REQUESTS = 256  # for either kind of thread
