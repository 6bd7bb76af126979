"""Trained bundles, installed as `realward.pretrained`."""
