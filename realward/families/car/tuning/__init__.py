"""Fine-tunes foundation models on the rule-based driver, to make teachers of them."""
