# Beta distributions, which stay within the action's limits.
kind: beta
