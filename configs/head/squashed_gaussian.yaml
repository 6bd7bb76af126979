# The tanh of a normal distribution whose deviation depends on the state.
kind: squashed_gaussian
