"""The learners of vision-language-action policies: supervised fine-tuning, GRPO and PPO."""
