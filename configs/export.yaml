policy: ???                   # a run folder, a checkpoint, a bundle folder or a pretrained name
out: null                     # the bundle folder; default: a new one under runs/
c: auto                       # true: C or an error; false: none; auto: C, or a note on why not
firmware: auto                # likewise, for a Crazyflie's controller app. A policy that failed
                              # its own evaluation gets one only with true
propellers: null              # 2.1+, legacy, thrust_upgrade or brushless; default: the bundle's, or 2.1+
mass: null                    # kg, with battery and decks; default: the bundle's, or the variant's own
mcu: false                    # also run the app on QEMU's STM32F405, and measure it
episodes: null                # evaluate afresh on so many; default: the policy's own scores, or up to 50
moved: null                   # where an input file of the policy is now, if it was too large to keep
seed: 0                       # of the world in which each format is checked
plugins: []                   # modules to import, that register your own kinds
# A run of sim=isaaclab on a velocity task is translated for the built-in robot that has its joints.
# robot= chooses another, as for `realward import`; robot=none keeps Isaac Lab's own vectors.
