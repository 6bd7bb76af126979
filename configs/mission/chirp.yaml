# The routine of realward-excite, through the real driver: for an SO-101, or a Go2 with
# twin.hanging=true. Of the policy it takes only the gains.
kind: chirp
scale: 0.3                    # of the movements, up to 1; as realward-excite's --scale
