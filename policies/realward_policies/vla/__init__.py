"""Vision-language-action policies: two backbones behind one head of action tokens."""
