"""Trains a quadrotor, scores it with a longer delay, exports it, and rehearses the export."""

import realward

run = realward.train(experiment="quadrotor", seed=1)
delayed = realward.evaluate(run, robot={"delay": [0.02, 0.03]})
print(run.metrics["hover_error"], delayed.metrics["hover_error"])
bundle = realward.export(run)
rehearsal = realward.rehearse(bundle)
print(bundle.folder, rehearsal.passed, rehearsal.reasons)
