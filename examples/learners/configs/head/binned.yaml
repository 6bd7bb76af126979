# Each action is one of a few evenly spaced values. It needs plugins=[binned_head].
kind: binned
bins: 11
