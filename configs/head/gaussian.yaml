# A normal distribution with one learned deviation for each action.
kind: gaussian
