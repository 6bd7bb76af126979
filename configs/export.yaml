policy: ???                   # a run folder, a checkpoint, a bundle folder or a pretrained name
out: null                     # the bundle folder; default: a new one under runs/
c: auto                       # true: C or an error; false: none; auto: C, or a note on why not
seed: 0                       # of the world in which each format is checked
plugins: []                   # modules to import, that register your own kinds
