"""The `teacher` config group: slow models behind the inference service, plugged into a learner."""
