"""The physics engines that tasks and twins share: Warp and MuJoCo."""
