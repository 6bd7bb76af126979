"""The images, prompts and reply parsing of a vision-language model that drives."""
