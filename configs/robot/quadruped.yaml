# Your own quadruped, from robot.model=PATH. Whatever is null is found from the model.
kind: legged
model: ???                    # an MJCF or URDF file, or go2
name: null                    # in bundles; default: the file's
legs: 4
base: null                    # the floating body
joints: null                  # the hinges to drive: the legs', and any of a waist or arms.
                              # All other joints are locked
feet: null                    # collision shapes, by their own name or their body's
up: null                      # the model's axis that points up: x, y, z, -x, -y or -z
forward: null
# Each of these takes a list (for one leg, the legs, or all joints) or values by joint name, in which
# * matches anything. The last three also take one number.
pose: null                    # rad, when standing
stiffness: null               # N m/rad
damping: null                 # N m s/rad
torque_limit: null            # N m
